//! Profiles all columns of a source, during a scan that runs anyway if there is one.

use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;

use super::ColumnProfile;
use crate::format::Format;
use crate::syntax::Field;
use crate::syntax::number::DecimalMark;
use crate::{Error, Record, Source, Window};

/// Limits the columns of JSON whose keys are ids, which would otherwise add a column for each row.
const MAX_COLUMN_COUNT: usize = 20_000;

#[derive(Default)]
pub(super) struct ProfileTable {
    pub profiles: Vec<ColumnProfile>,
    indexes: FxHashMap<String, usize>,
}

impl ProfileTable {
    /// Creates a table with the columns in the header of `source`, if it has one.
    pub fn new(source: &Source) -> Self {
        let mut table = Self::default();
        for name in source.get_header() {
            table.get_profile(name, usize::MAX);
        }
        table
    }

    /// `index_hint` is the column's index in its row, which is usually also its index in
    /// `profiles`.
    fn get_profile(&mut self, name: &str, index_hint: usize) -> Option<&mut ColumnProfile> {
        let index = match self.indexes.len() {
            _ if self.profiles.get(index_hint).is_some_and(|profile| profile.name == name) => {
                index_hint
            }
            _ if let Some(index) = self.indexes.get(name) => *index,
            MAX_COLUMN_COUNT.. => return None,
            next_index => {
                self.indexes.insert(name.to_owned(), next_index);
                self.profiles.push(ColumnProfile::new(name));
                next_index
            }
        };
        self.profiles.get_mut(index)
    }

    pub fn add_record(&mut self, record: &Record<'_>, source: &Source) {
        let (mark, header_length) = (source.get_decimal_mark(), source.get_header().len());
        for (index, Field { name, value }) in record.fields.iter().enumerate() {
            let has_fixed_index = index < header_length.min(self.profiles.len());
            let profile = if has_fixed_index {
                self.profiles.get_mut(index)
            } else {
                self.get_profile(name, index)
            };
            if let Some(profile) = profile {
                profile.add_cell(value, mark, &source.calendar);
            }
        }
    }

    pub fn merge(&mut self, later: &Self) {
        for (index, other) in later.profiles.iter().enumerate() {
            if let Some(profile) = self.get_profile(&other.name, index) {
                profile.merge(other);
            }
        }
    }
}

impl Source {
    pub(crate) fn get_decimal_mark(&self) -> DecimalMark {
        if let Format::Delimited(format) = &self.format {
            format.decimal_mark
        } else {
            DecimalMark::Unknown
        }
    }

    /// Returns the names of the fields that every record begins with. They are distinct.
    pub(crate) fn get_header(&self) -> &[String] {
        if let Format::Delimited(format) = &self.format { &format.columns } else { &[] }
    }

    fn has_fields(&self) -> bool {
        !matches!(&self.format, Format::Log(format) if !format.schema.has_columns())
    }

    /// Makes the next scan also profile the columns, which saves a scan if they are needed later.
    pub fn request_columns(&self) {
        self.needs_columns.store(self.has_fields(), Ordering::Relaxed);
    }

    /// Returns the profile of every column or key of the records, in order of first appearance.
    pub(crate) fn get_columns(&self) -> Result<&[ColumnProfile], Error> {
        if self.columns.get().is_none() && self.has_fields() {
            self.request_columns();
            self.fold_records(|(): &mut (), _| {}, drop)?;
        }
        Ok(self.columns.get_or_init(Vec::new))
    }

    /// Profiles the first chunk. Returns `None` if `get_columns` would cost no more.
    pub(crate) fn sample_columns(&self) -> Result<Option<Vec<ColumnProfile>>, Error> {
        let [chunk, _, ..] = &self.text.chunks[..] else { return Ok(None) };
        if self.columns.get().is_some() || !self.has_fields() {
            return Ok(None);
        }
        let (mut table, mut buffer) = (ProfileTable::new(self), Vec::new());
        let text = self.read_chunk(chunk, &mut buffer)?;
        self.scan_chunk(chunk, text, Window::default(), &mut |record| {
            table.add_record(record, self)
        });
        Ok(Some(table.profiles))
    }
}
