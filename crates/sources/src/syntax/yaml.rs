//! Builds a tree from YAML documents.

use std::borrow::Cow;

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::{NodeKind, Tree};

/// Parses every document of `text`, as far as it is valid. Aliases are not expanded.
///
/// Returns the tree and whether the whole text was valid.
pub(crate) fn parse_documents(text: &str) -> (Tree<'_>, bool) {
    let (mut tree, mut open_containers) = (Tree::default(), Vec::new());
    let mut pending_key: Option<Cow<'_, str>> = None;
    let mut offsets = ByteOffsets { text, character_index: 0, byte_offset: 0 };
    let (mut last_end, mut is_valid) = (0, true);
    for result in Parser::new_from_str(text) {
        let Ok((event, span)) = result else {
            is_valid = false;
            break;
        };
        let start = offsets.convert(span.start.index());
        let is_in_map = open_containers
            .last()
            .is_some_and(|index: &usize| tree.nodes[*index].kind == NodeKind::Map);
        let mut take_key = || pending_key.take().unwrap_or(Cow::Borrowed(""));
        match event {
            Event::Scalar(value, style, ..) => {
                last_end = offsets.convert(span.end.index()).max(start);
                match pending_key.take() {
                    None if is_in_map => pending_key = Some(value),
                    key => {
                        let is_null =
                            style == ScalarStyle::Plain && matches!(&*value, "" | "~" | "null");
                        let (kind, value) = if is_null {
                            (NodeKind::Literal, "null".into())
                        } else {
                            (NodeKind::String, value)
                        };
                        tree.push(kind, key.unwrap_or(Cow::Borrowed("")), value, start..last_end);
                    }
                }
            }
            Event::Alias(_) => drop(take_key()),
            Event::MappingStart(..) => {
                open_containers.push(tree.push(NodeKind::Map, take_key(), "".into(), start..start))
            }
            Event::SequenceStart(..) => {
                open_containers.push(tree.push(NodeKind::List, take_key(), "".into(), start..start))
            }
            Event::MappingEnd | Event::SequenceEnd => {
                if let Some(index) = open_containers.pop() {
                    tree.close(index, text, last_end);
                }
            }
            _ => {}
        }
    }
    for index in open_containers {
        tree.close(index, text, last_end);
    }
    (tree, is_valid)
}

/// Converts the parser's character indexes, which mostly ascend, to byte offsets.
struct ByteOffsets<'a> {
    text: &'a str,
    character_index: usize,
    byte_offset: usize,
}

impl ByteOffsets<'_> {
    fn convert(&mut self, character_index: usize) -> usize {
        let (before, after) = self.text.split_at(self.byte_offset);
        if character_index >= self.character_index {
            for character in after.chars().take(character_index - self.character_index) {
                self.byte_offset += character.len_utf8();
                self.character_index += 1;
            }
        } else {
            let skipped = before.chars().rev().take(self.character_index - character_index);
            self.byte_offset -= skipped.map(char::len_utf8).sum::<usize>();
            self.character_index = character_index;
        }
        self.byte_offset
    }
}
