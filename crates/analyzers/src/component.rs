//! Normalizes component names: a pod name becomes the name of its workload.

use std::collections::{BTreeSet, HashMap};

use blackboard_sources::{Source, static_regex};

/// The default component, for records that name none in a file with a generic name.
pub(crate) const UNNAMED_COMPONENT: &str = "system";

/// File stems that do not identify a component.
const GENERIC_STEMS: [&str; 14] = [
    "log", "logs", "stdout", "stderr", "output", "out", "error", "errors", "access", "current",
    "previous", "metrics", "data", "stdin",
];

/// Removes the hash suffixes that Kubernetes appends to a workload name. They contain no vowels.
pub(crate) fn strip_generated_suffix(name: &str) -> &str {
    let pattern = static_regex!(
        r"^(.+?)(?:-[0-9a-z]{6,10}-[0-9bcdfghjklmnpqrstvwxz]{5}|-[0-9bcdfghjklmnpqrstvwxz]{8,10}|-[2456789bcdfghjklmnpqrstvwxz]{5})$"
    );
    let is_generated = |workload: &&str| {
        let first_suffix = name[workload.len() + 1..].split('-').next().unwrap_or("");
        !first_suffix.contains(['i', 'o', 'u', 'y'])
            && (first_suffix.len() == 5
                || first_suffix.contains(|character: char| character.is_ascii_digit())
                || !first_suffix.contains(['a', 'e']))
    };
    pattern.find_group(name).filter(is_generated).unwrap_or(name)
}

/// The components that the data names.
#[derive(Debug, Default)]
pub(crate) struct ComponentNames {
    workloads_by_pod: HashMap<String, String>,
    known: BTreeSet<String>,
}

impl ComponentNames {
    pub fn new(workloads_by_pod: HashMap<String, String>, known: BTreeSet<String>) -> Self {
        Self { workloads_by_pod, known }
    }

    pub fn normalize<'a>(&'a self, name: &'a str) -> &'a str {
        if let Some(workload) = self.workloads_by_pod.get(name) {
            return workload;
        }
        if self.known.contains(name) {
            return name;
        }
        let host = name
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(name, |(host, _)| host);
        strip_generated_suffix(host.trim_suffix(".service"))
    }

    /// Registers the component `name`, and returns its normalized name.
    pub fn register(&mut self, name: &str) -> String {
        let name = self.normalize(name).to_owned();
        self.known.insert(name.clone());
        name
    }

    pub fn is_known(&self, name: &str) -> bool {
        self.known.contains(name)
    }

    /// Returns the known components that occur in `text`, in order of occurrence.
    pub fn find_mentions<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let words =
            text.split(|character: char| !character.is_alphanumeric() && !"-_".contains(character));
        words.map(|word| self.normalize(word)).filter(|name| self.known.contains(*name))
    }

    /// Infers the component for records that name none: a known component in the path of `source`,
    /// or else the file stem.
    pub fn infer_from_path(&self, source: &Source) -> String {
        let mut segments =
            source.get_name().rsplit(['/', '_', '.']).map(|segment| self.normalize(segment));
        let stem = source.get_stem();
        // Tools put their own words before a pod's name, as in `logs_shop_web-5f6d8c7b94-k8m2z`.
        let stem =
            stem.rsplit('_').find(|part| strip_generated_suffix(part) != *part).unwrap_or(stem);
        let is_generic = GENERIC_STEMS.contains(&stem) || !stem.contains(char::is_alphabetic);
        // An archive's name is not that of a component.
        let member_path = source.get_name().strip_prefix(&format!("{}/", source.origin.file_name));
        let directory = member_path
            .unwrap_or(source.get_name())
            .rsplit('/')
            .nth(1)
            .filter(|directory| is_generic && !GENERIC_STEMS.contains(directory));
        let known = Some(stem)
            .filter(|stem| self.is_known(stem))
            .or_else(|| segments.find(|name| self.is_known(name)));
        known
            .unwrap_or_else(|| {
                self.normalize(directory.unwrap_or(if is_generic {
                    UNNAMED_COMPONENT
                } else {
                    stem
                }))
            })
            .to_owned()
    }
}
