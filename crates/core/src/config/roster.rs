//! The validated list of a team's members.

use serde::{Deserialize, Serialize};

use crate::board::author::{CONTROL, CRITIC, USER};
use crate::board::markup::write_escaped;
use crate::error::BadInput;

const MAX_SPECIALISTS: usize = 256;
const MAX_NAME_CHARS: usize = 64;
const MAX_CAPABILITY_CHARS: usize = 4096;

/// The implementation type of a member.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A model.
    #[default]
    Model,
    /// Code that produces answers.
    Finder,
    /// Code that reads the finders' entries, and therefore runs after them.
    Synthesizer,
    /// Code that checks other members' answers.
    Checker,
}

/// The description of a team member, without its implementation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Member {
    /// The name, unique within the team under case-insensitive comparison.
    pub name: String,
    /// A one-line description of the member's expertise.
    pub capability: String,
    /// The implementation type.
    pub kind: Kind,
    /// The scope of all the member's entries, if the team sets one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// Whether all the member's entries are critical.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub critical: bool,
}

impl Member {
    /// Creates a member whose entries have the default scope and are not critical.
    pub fn new(name: impl Into<String>, capability: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), capability: capability.into(), kind, ..Self::default() }
    }
}

/// A validated member list: at least one specialist, and the critic.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster(Vec<Member>);

impl Roster {
    /// Validates `members`, and appends the critic if it is missing.
    pub fn new(members: impl IntoIterator<Item = Member>) -> Result<Self, BadInput> {
        let mut roster = Self(Vec::new());
        for member in members {
            let member = validate_member(member)?;
            if roster.find(&member.name).is_some() {
                let cause = format!("duplicate name: two specialists are called `{}`", member.name);
                return Err(BadInput::new(cause, "rename one; names are case-insensitive"));
            }
            roster.0.push(member);
            if roster.list_specialists().count() > MAX_SPECIALISTS {
                let cause = format!("the team exceeds the limit of {MAX_SPECIALISTS} specialists");
                return Err(BadInput::new(cause, "merge specialists, or split the team"));
            }
        }
        if roster.list_specialists().next().is_none() {
            let help = "add a specialist with a name and a capability";
            return Err(BadInput::new("the team has no specialists", help));
        }
        if roster.find(CRITIC).is_none() {
            let capability = "judges whether the board holds a complete, well-supported solution";
            roster.0.push(Member::new(CRITIC, capability, Kind::Model));
        }
        Ok(roster)
    }

    /// Returns all members that the control unit may select, including the critic.
    pub fn get_members(&self) -> &[Member] {
        &self.0
    }

    /// Iterates over all members except the critic.
    pub fn list_specialists(&self) -> impl Iterator<Item = &Member> + Clone {
        self.0.iter().filter(|member| member.name != CRITIC)
    }

    /// Returns the member called `name`, ignoring case and surrounding whitespace.
    pub fn find(&self, name: &str) -> Option<&Member> {
        self.0.iter().find(|member| Self::is_same_name(&member.name, name))
    }

    /// Returns whether `author` is a member that is implemented in code.
    pub fn is_code(&self, author: &str) -> bool {
        self.find(author).is_some_and(|member| member.kind != Kind::Model)
    }

    /// Returns the roster without the members for which `is_hidden` returns true.
    pub(crate) fn without(&self, is_hidden: impl Fn(&Member) -> bool) -> Self {
        Self(self.0.iter().filter(|member| !is_hidden(member)).cloned().collect())
    }

    /// Returns whether `left` and `right` are equal, ignoring case and surrounding whitespace.
    pub fn is_same_name(left: &str, right: &str) -> bool {
        fn fold_case(name: &str) -> impl Iterator<Item = char> {
            name.trim().chars().flat_map(char::to_lowercase)
        }
        fold_case(left).eq(fold_case(right))
    }

    /// Renders the `{{specialists}}` placeholder.
    pub(crate) fn write_to_prompt(&self, output: &mut String) {
        for (index, member) in self.0.iter().enumerate() {
            output.extend([if index == 0 { "- " } else { "\n- " }, &member.name, ": "]);
            write_escaped(&member.capability, output);
        }
    }
}

fn validate_member(member: Member) -> Result<Member, BadInput> {
    let name = if Roster::is_same_name(&member.name, CRITIC) { CRITIC } else { member.name.trim() };
    // The prompt template adds the final period.
    let tokens: Vec<_> =
        member.capability.trim().trim_end_matches('.').split_whitespace().collect();
    let capability = tokens.join(" ");
    let reject = |cause: &str, help: &str| Err(BadInput::new(format!("specialist {cause}"), help));
    if name.is_empty() {
        return reject("with an empty name", "set a short name, such as `logs`");
    }
    if name.chars().count() > MAX_NAME_CHARS
        || name.contains(|c: char| c.is_control() || "<>\"".contains(c))
    {
        let help = format!("use at most {MAX_NAME_CHARS} characters on one line, without < > \"");
        return reject(&format!("name {name:?} cannot be used"), &help);
    }
    if [USER, CONTROL].iter().any(|reserved| Roster::is_same_name(reserved, name)) {
        return reject(&format!("name `{name}` is reserved"), "choose another name");
    }
    if capability.is_empty() {
        let help = "set `capability` to a one-line description of its expertise";
        return reject(&format!("`{name}` has no capability"), help);
    }
    if capability.chars().count() > MAX_CAPABILITY_CHARS {
        let cause = format!("`{name}` has a capability of over {MAX_CAPABILITY_CHARS} characters");
        return reject(&cause, "shorten `capability`, and put details in the problem");
    }
    if member.kind != Kind::Model && name == CRITIC {
        return reject("`critic` cannot be an expert", "choose another name");
    }
    Ok(Member { name: name.to_owned(), capability, ..member })
}
