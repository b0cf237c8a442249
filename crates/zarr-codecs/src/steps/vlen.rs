//! `vlen-utf8` and `vlen-bytes`: a count, then each element's length and bytes, with little-endian
//! `u32` numbers.

use super::{Context, Size, Step, corrupt, invalid};
use crate::buffer::append;
use crate::{Error, Heap, Result};

const HANDLE: usize = size_of::<u64>();

#[derive(Debug)]
pub(crate) struct Vlen {
    pub(crate) utf8: bool,
}

impl Vlen {
    fn heap<'a>(&self, context: &Context<'a>) -> Result<&'a Heap> {
        context.heap.ok_or_else(|| invalid(self.name(), "variable-length elements need a heap"))
    }

    fn check_text(&self, number: usize, element: &[u8]) -> Result<(), String> {
        if self.utf8 {
            str::from_utf8(element).map_err(|error| format!("element {number} is not UTF-8: {error}"))?;
        }
        Ok(())
    }
}

impl Step for Vlen {
    fn name(&self) -> &str {
        if self.utf8 { "vlen-utf8" } else { "vlen-bytes" }
    }

    fn encoded_size(&self, _: &[usize], _: Size) -> Size {
        Size::Unbounded
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, context: &mut Context) -> Result<()> {
        let heap = self.heap(context)?.reader();
        let (start, handles) = (out.len(), input.as_chunks::<HANDLE>().0);
        append(out, &(handles.len() as u32).to_le_bytes())?;
        for (number, handle) in handles.iter().enumerate() {
            let element = heap.get(u64::from_ne_bytes(*handle));
            let element = element.ok_or_else(|| invalid(self.name(), "a handle comes from another heap"))?;
            crate::buffer::within_limit((out.len() - start + 4 + element.len()) as u64)?;
            self.check_text(number, element).map_err(|cause| invalid(self.name(), cause))?;
            append(out, &(element.len() as u32).to_le_bytes())?;
            append(out, element)?;
        }
        Ok(())
    }

    fn decode(&self, mut input: &[u8], out: &mut [u8], context: &mut Context) -> Result<Option<usize>> {
        let cut_short = || -> Error { corrupt(self.name(), "the elements are cut short") };
        let handles = out.as_chunks_mut::<HANDLE>().0;
        let count = take_number(&mut input).ok_or_else(cut_short)?;
        if count != handles.len() {
            return Err(corrupt(
                self.name(),
                format_args!("{count} elements in a chunk of {}", handles.len()),
            ));
        }
        let mut heap = self.heap(context)?.writer();
        heap.reserve(count.min(input.len() / 4), input.len())?;
        for (number, handle) in handles.iter_mut().enumerate() {
            let element =
                take_number(&mut input).and_then(|len| input.split_off(..len)).ok_or_else(cut_short)?;
            self.check_text(number, element).map_err(|cause| corrupt(self.name(), cause))?;
            *handle = heap.insert(element).to_ne_bytes();
        }
        if !input.is_empty() {
            return Err(corrupt(self.name(), format_args!("{} bytes follow the last element", input.len())));
        }
        Ok(Some(out.len()))
    }
}

fn take_number(input: &mut &[u8]) -> Option<usize> {
    let (number, rest) = input.split_first_chunk()?;
    *input = rest;
    Some(u32::from_le_bytes(*number) as usize)
}
