//! The public interface of each library crate, as a snapshot, so that a change to it shows in review.
//!
//! The workspace's `unreachable_pub` lint makes `pub` mean public, so reading the sources is enough. Items are
//! sorted, so moving one to another file changes nothing. What a macro generates is not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::{Attribute, Fields, ImplItem, Item, ItemImpl, TraitItem, Type, Visibility, parse_quote};

const PARTS: [&str; 3] = ["zshard-engine", "zshard-convert", "zshard-inspect"];
const LIBRARIES: [&str; 9] = [
    "ndslice",
    "morton",
    "shard-index",
    "zarr-codecs",
    "zarr-meta",
    "zarr-store",
    "zshard-image",
    "zshard-loader",
    "zshard-cli",
];

#[test]
fn snapshot_of_each_public_interface() {
    let items = |name: &str| read_items(&crate::root().join("crates").join(name).join("src"));
    for name in LIBRARIES {
        insta::assert_snapshot!(name, interface(items(name)));
    }
    // The crates behind `zshard` are public only through what it re-exports.
    let own = items("zshard");
    let exported = own.iter().cloned().map(print).collect::<String>();
    let is_exported =
        |name: &str| exported.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == name);
    let behind = PARTS.into_iter().flat_map(items).filter(|item| match item {
        Item::Impl(block) => is_exported(&type_name(&block.self_ty)),
        Item::Mod(_) => false,
        item => declaration(item).is_some_and(|(_, name)| !name.is_empty() && is_exported(&name)),
    });
    insta::assert_snapshot!("zshard", interface(behind.chain(own.iter().cloned()).collect()));
}

#[test]
fn only_what_users_can_name_is_listed() {
    let file: syn::File = parse_quote! {
        /// Documented.
        #[derive(Clone)]
        pub struct Shown { pub open: u8, closed: u8 }
        pub(crate) struct Hidden;
        impl Shown { #[inline] pub fn get(&self) -> u8 { self.closed } fn secret() {} }
        impl Drop for Shown { fn drop(&mut self) {} }
        impl Drop for Hidden { fn drop(&mut self) {} }
    };
    let expected = "#[derive(Clone)]\npub struct Shown {\n    pub open: u8,\n}\n\
        impl Drop for Shown {}\nimpl Shown {\n    pub fn get(&self) -> u8 {}\n}\n";
    assert_eq!(interface(file.items), expected);
}

fn read_items(path: &Path) -> Vec<Item> {
    if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| read_items(&entry.unwrap().path())).collect()
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap().items
    } else {
        Vec::new()
    }
}

fn interface(mut items: Vec<Item>) -> String {
    let names = |public: bool| -> BTreeSet<String> {
        items.iter().filter_map(declaration).filter(|it| is_public(it.0) == public).map(|it| it.1).collect()
    };
    let hidden = &names(false) - &names(true);
    let mut listed = BTreeSet::new();
    // The inherent methods of a type are listed together, however many blocks they are spread over.
    let mut blocks: BTreeMap<(String, String), ItemImpl> = BTreeMap::new();
    for mut item in items.drain(..) {
        if let Item::Impl(mut block) = item {
            if trim_impl(&mut block, &hidden) {
                let members = std::mem::take(&mut block.items);
                let key = (type_name(&block.self_ty), print(block.clone().into()));
                blocks.entry(key).or_insert(block).items.extend(members);
            }
        } else if let Some((_, name)) = declaration(&item).filter(|it| is_public(it.0)) {
            trim(&mut item);
            listed.insert((name, 0, print(item)));
        }
    }
    for ((name, _), mut block) in blocks {
        block.items.sort_by_key(|member| {
            if let ImplItem::Fn(it) = member { Some(it.sig.ident.clone()) } else { None }
        });
        listed.insert((name, 1, print(block.into())));
    }
    listed.into_iter().map(|(_, _, text)| text).collect()
}

fn declaration(item: &Item) -> Option<(&Visibility, String)> {
    let (visibility, name) = match item {
        Item::Const(it) => (&it.vis, &it.ident),
        Item::Enum(it) => (&it.vis, &it.ident),
        Item::Fn(it) => (&it.vis, &it.sig.ident),
        Item::Mod(it) => (&it.vis, &it.ident),
        Item::Static(it) => (&it.vis, &it.ident),
        Item::Struct(it) => (&it.vis, &it.ident),
        Item::Trait(it) => (&it.vis, &it.ident),
        Item::Type(it) => (&it.vis, &it.ident),
        Item::Use(it) => return Some((&it.vis, String::new())),
        _ => return None,
    };
    Some((visibility, name.to_string()))
}

/// Removes bodies, private fields and documentation.
fn trim(item: &mut Item) {
    match item {
        Item::Fn(it) => it.block.stmts.clear(),
        Item::Struct(it) => trim_fields(&mut it.fields, is_public),
        Item::Enum(it) => it.variants.iter_mut().for_each(|variant| {
            trim_attributes(&mut variant.attrs);
            trim_fields(&mut variant.fields, |_| true);
        }),
        Item::Trait(it) => it.items.iter_mut().for_each(|member| {
            if let TraitItem::Fn(method) = member {
                trim_attributes(&mut method.attrs);
                method.default.iter_mut().for_each(|body| body.stmts.clear());
            }
        }),
        _ => {}
    }
}

fn trim_fields(fields: &mut Fields, keep: fn(&Visibility) -> bool) {
    let fields = match fields {
        Fields::Named(it) => &mut it.named,
        Fields::Unnamed(it) => &mut it.unnamed,
        Fields::Unit => return,
    };
    *fields = fields.iter().filter(|field| keep(&field.vis)).cloned().collect();
    fields.iter_mut().for_each(|field| trim_attributes(&mut field.attrs));
}

/// Trims an `impl` block, and says whether users can see any of it.
fn trim_impl(block: &mut ItemImpl, hidden: &BTreeSet<String>) -> bool {
    let of_trait = block.trait_.as_ref().map(|(_, path, _)| last_name(path));
    block.items.retain_mut(|member| match member {
        ImplItem::Fn(method) => {
            trim_attributes(&mut method.attrs);
            method.block.stmts.clear();
            is_public(&method.vis)
        }
        ImplItem::Const(constant) => is_public(&constant.vis),
        member => matches!(member, ImplItem::Type(_)),
    });
    !hidden.contains(&type_name(&block.self_ty))
        && of_trait.map_or(!block.items.is_empty(), |name| !hidden.contains(&name))
}

fn trim_attributes(attributes: &mut Vec<Attribute>) {
    let matters = ["cfg", "deprecated", "derive", "non_exhaustive", "repr"];
    let hides = |meta: &syn::Meta| matches!(meta, syn::Meta::List(list) if list.path.is_ident("doc"));
    attributes.retain(|it| hides(&it.meta) || matters.iter().any(|name| it.path().is_ident(name)));
}

fn print(mut item: Item) -> String {
    match &mut item {
        Item::Enum(it) => trim_attributes(&mut it.attrs),
        Item::Fn(it) => trim_attributes(&mut it.attrs),
        Item::Struct(it) => trim_attributes(&mut it.attrs),
        _ => {}
    }
    let text = prettyplease::unparse(&syn::File { shebang: None, attrs: Vec::new(), items: vec![item] });
    text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("///")).collect()
}

fn type_name(of: &Type) -> String {
    match of {
        Type::Path(it) => last_name(&it.path),
        Type::Reference(it) => type_name(&it.elem),
        _ => String::new(),
    }
}

fn last_name(path: &syn::Path) -> String {
    path.segments.last().unwrap().ident.to_string()
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}
