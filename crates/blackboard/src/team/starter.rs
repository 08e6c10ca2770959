//! The default team, and the starter team file.

use blackboard_core::Member;
use toml::Value;

use super::file::TeamFile;
use super::overrides::Overrides;

impl Default for TeamFile {
    fn default() -> Self {
        #[expect(clippy::expect_used, reason = "a test runs the starter team")]
        toml::from_str(Self::STARTER).expect("a valid team file")
    }
}

impl TeamFile {
    /// The default team, as a team file that documents every setting.
    pub const STARTER: &str = include_str!("starter.toml");

    /// Returns [`Self::STARTER`] with `members` as its specialists, and the model from `overrides`.
    pub fn format_starter(members: &[Member], overrides: &Overrides) -> String {
        let mut text = Self::STARTER.to_owned();
        let start = text.find("[[specialist]]").unwrap_or(0);
        let end = text.find("# A specialist may also").unwrap_or(start);
        let tables = members.iter().map(|Member { name, capability, .. }| {
            let [name, capability] = [name, capability].map(|text| Value::from(text.as_str()));
            format!("[[specialist]]\nname = {name}\ncapability = {capability}\n\n")
        });
        text.replace_range(start..end, &tables.collect::<String>());
        // A query or a password in a URL may be a secret.
        let url = overrides.base_url.as_ref().filter(|url| !url.contains(['?', '@']));
        for (key, value) in [("model", overrides.model.as_ref()), ("base_url", url)] {
            let comment =
                Self::STARTER.lines().find(|line| line.starts_with(&format!("# {key} =")));
            if let Some((comment, value)) = comment.zip(value) {
                text =
                    text.replacen(comment, &format!("{key} = {}", Value::from(value.as_str())), 1);
            }
        }
        text
    }
}
