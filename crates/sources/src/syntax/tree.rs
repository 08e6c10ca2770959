//! A JSON or YAML value as a flat array of nodes, which is reused from one record to the next.

use std::borrow::Cow;
use std::ops::Range;

use super::Field;

/// Objects nested deeper than this stay JSON text in one field.
const MAX_FLATTENED_DEPTH: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NodeKind {
    String,
    /// A number, a boolean or null.
    Literal,
    List,
    Map,
}

#[derive(Debug)]
pub(super) struct NodeData<'a> {
    pub kind: NodeKind,
    /// Empty for a list item or a root.
    pub key: Cow<'a, str>,
    /// A scalar's value, or a container's source text.
    pub text: Cow<'a, str>,
    pub range: Range<usize>,
    /// The index after the last descendant.
    pub subtree_end: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Tree<'a> {
    pub(super) nodes: Vec<NodeData<'a>>,
}

impl<'a> Tree<'a> {
    pub fn list_roots(&self) -> Siblings<'_, 'a> {
        Siblings { tree: self, indexes: 0..self.nodes.len() }
    }

    pub fn get_root(&self) -> Option<Node<'_, 'a>> {
        self.list_roots().next()
    }

    pub(super) fn push(
        &mut self,
        kind: NodeKind,
        key: Cow<'a, str>,
        text: Cow<'a, str>,
        range: Range<usize>,
    ) -> usize {
        let index = self.nodes.len();
        self.nodes.push(NodeData { kind, key, text, range, subtree_end: index + 1 });
        index
    }

    /// Ends the container at `index`, whose source text ends at `end`.
    pub(super) fn close(&mut self, index: usize, source: &'a str, end: usize) {
        let subtree_end = self.nodes.len();
        let node = &mut self.nodes[index];
        node.subtree_end = subtree_end;
        node.range.end = end.max(node.range.start);
        node.text = source[node.range.clone()].into();
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'t, 'a> {
    tree: &'t Tree<'a>,
    index: usize,
}

impl<'t, 'a> Node<'t, 'a> {
    fn get_data(self) -> &'t NodeData<'a> {
        &self.tree.nodes[self.index]
    }

    pub fn get_kind(self) -> NodeKind {
        self.get_data().kind
    }

    pub fn get_key(self) -> &'t Cow<'a, str> {
        &self.get_data().key
    }

    pub fn get_text(self) -> &'t Cow<'a, str> {
        &self.get_data().text
    }

    pub fn get_range(self) -> Range<usize> {
        self.get_data().range.clone()
    }

    pub fn is_null(self) -> bool {
        self.get_kind() == NodeKind::Literal && self.get_text() == "null"
    }

    pub fn list_children(self) -> Siblings<'t, 'a> {
        Siblings { tree: self.tree, indexes: self.index + 1..self.get_data().subtree_end }
    }

    /// This node and all its descendants, in document order.
    pub fn list_subtree(self) -> impl Iterator<Item = Self> {
        (self.index..self.get_data().subtree_end).map(move |index| Self { index, ..self })
    }

    pub fn find_child(self, key: &str) -> Option<Self> {
        self.list_children().find(|child| child.get_key() == key && !child.is_null())
    }

    /// The non-null descendant at a path of keys joined by dots.
    pub fn find(self, path: &str) -> Option<Self> {
        path.split('.').try_fold(self, Self::find_child)
    }

    pub fn find_text(self, path: &str) -> Option<&'t str> {
        self.find(path).map(|node| &**node.get_text())
    }

    /// The children of the descendant at `path`; none if it is absent.
    pub fn list_at(self, path: &str) -> Siblings<'t, 'a> {
        self.find(path).map_or(Siblings { tree: self.tree, indexes: 0..0 }, Self::list_children)
    }

    /// Appends a field for each non-null value of this map and of the maps in it.
    pub fn flatten_into(self, fields: &mut Vec<Field<'a>>) {
        self.flatten_with_prefix("", 1, fields);
    }

    fn flatten_with_prefix(self, prefix: &str, depth: usize, fields: &mut Vec<Field<'a>>) {
        for child in self.list_children().filter(|child| !child.is_null()) {
            let name = match prefix {
                "" => child.get_key().clone(),
                _ => [prefix, ".", child.get_key()].concat().into(),
            };
            if child.get_kind() == NodeKind::Map && depth < MAX_FLATTENED_DEPTH {
                child.flatten_with_prefix(&name, depth + 1, fields);
            } else {
                fields.push(Field { name, value: child.get_text().clone() });
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Siblings<'t, 'a> {
    tree: &'t Tree<'a>,
    indexes: Range<usize>,
}

impl<'t, 'a> Iterator for Siblings<'t, 'a> {
    type Item = Node<'t, 'a>;

    fn next(&mut self) -> Option<Self::Item> {
        let node = Node { tree: self.tree, index: self.indexes.clone().next()? };
        self.indexes.start = node.get_data().subtree_end;
        Some(node)
    }
}
