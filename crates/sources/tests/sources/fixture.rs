//! A temporary directory of sources.

use std::io::Write;

use blackboard_sources::{Error, Highlights, Loader, Options, Search, View, Window};
use tempfile::TempDir;

pub struct Fixture(pub TempDir);

impl Fixture {
    pub fn with_file(name: &str, content: impl AsRef<[u8]>) -> Self {
        Self(TempDir::new().unwrap()).add_file(name, content)
    }

    /// Sets the modification date to 2027-02-01, which determines the year of dates that have none.
    pub fn add_file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = std::fs::File::create(path).unwrap();
        file.write_all(content.as_ref()).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_801_483_200))
            .unwrap();
        self
    }

    /// The view of a path in the directory, and all warnings.
    pub fn load_path(&self, path: &str, options: Options) -> Result<(View, String), Error> {
        let mut loader = Loader::new(options, &[])?;
        let view = View::new(loader.load_path(&self.0.path().join(path))?);
        let warnings = [loader.get_warnings(), &view.list_warnings()?].concat();
        Ok((view, warnings.join("\n")))
    }

    pub fn load_view(&self) -> View {
        self.load_path("", Options::default()).unwrap().0
    }

    pub fn load_window(&self, since: &str, until: &str) -> (View, String) {
        self.load_path(
            "",
            Options { window: Window::parse(Some(since), Some(until)).unwrap(), mask: true },
        )
        .unwrap()
    }
}

pub fn format_overview(view: &View, max_tokens: u64) -> String {
    view.format_overview(&Highlights::default(), max_tokens, |text| text.len().div_ceil(3) as u64)
        .unwrap()
}

pub fn search_pattern(view: &View, pattern: &str) -> String {
    view.search(&Search { pattern: pattern.into(), ..Search::default() }).unwrap()
}

/// The rows of a query, without the line that counts them.
pub fn query_rows(view: &View, query: &str) -> String {
    view.query_sql(query).unwrap().rsplit_once('\n').unwrap().0.to_owned()
}

/// The line number, time, severity, component and message of each record of the first source.
pub fn list_records(view: &View) -> Vec<String> {
    let mut records = Vec::new();
    let visit = |record: &blackboard_sources::Record| {
        let time = record.time.map_or("-".into(), |time| time.format_utc("%T"));
        let severity = record.severity.map_or("-", |severity| severity.get_name());
        records.push(format!(
            "{} {time} {severity} {} {}",
            record.location.line,
            record.component.as_deref().unwrap_or("-"),
            record.message
        ));
    };
    view.get_sources()[0].for_each_record(visit).unwrap();
    records
}

pub fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The line at `index` of an ordinary log, at ten lines a second.
pub fn generate_line(index: u64) -> String {
    let time = format!(
        "2027-01-{:02}T{:02}:{:02}:{:02}Z",
        1 + index / 864_000,
        index / 36_000 % 24,
        index / 600 % 60,
        index / 10 % 60
    );
    let (id, duration_ms) = (index * 7919 % 100_003, 20 + index * 31 % 70);
    match index % 3 {
        0 => format!("{time} INFO GET /items/{id} status=200 took {duration_ms} ms\n"),
        1 => format!("{time} INFO cache hit for item {id} in region east\n"),
        _ => format!("{time} DEBUG worker {} finished job {index}\n", index % 8),
    }
}

pub fn generate_log(line_count: u64) -> String {
    (1..=line_count).map(generate_line).collect()
}
