//! Parses and renders prompt templates.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::role::Role;
use super::roster::{Member, Roster};
use crate::board::Board;
use crate::board::markup::write_escaped;
use crate::error::BadInput;

/// The position of the `<blackboard>` block in a prompt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// At the start, so that all roles share one cached prefix.
    #[default]
    BoardFirst,
    /// At its position in the template.
    AsWritten,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Segment {
    Text(String),
    Board,
    Specialists,
    Name,
    Capability,
}

/// One role's prompt template. Its `{{placeholders}}` are substituted in one pass, so substituted
/// text is never expanded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    source: String,
    board_first: Vec<Segment>,
    as_written: Vec<Segment>,
}

impl Template {
    /// Parses `source`. Fails if it lacks `{{board}}` or has an unknown placeholder.
    pub fn new(role: Role, source: &str) -> Result<Self, BadInput> {
        let source = source.trim_end();
        let as_written = parse_segments(role, source)?;
        if !as_written.contains(&Segment::Board) {
            let help = "put {{board}} between <blackboard> and </blackboard>";
            return Err(BadInput::new("the prompt never shows the board", help));
        }
        let board_first = match find_board_block(source) {
            Some(Range { start, end }) => {
                let rest = format!("{}{}", &source[..start], source[end..].trim_start());
                parse_segments(role, format!("{}\n\n{rest}", &source[start..end]).trim_end())?
            }
            None => as_written.clone(),
        };
        Ok(Self { source: source.to_owned(), board_first, as_written })
    }
}

fn find_board_block(source: &str) -> Option<Range<usize>> {
    let end = source.find("</blackboard>")?;
    Some(source[..end].rfind("<blackboard>")?..end + "</blackboard>".len())
}

fn parse_segments(role: Role, source: &str) -> Result<Vec<Segment>, BadInput> {
    let is_identifier = |name: &str| name.trim().chars().all(|c| c.is_alphanumeric() || c == '_');
    let mut parts = source.split("{{");
    let mut segments = vec![Segment::Text(parts.next().unwrap_or_default().to_owned())];
    for part in parts {
        let Some((name, text)) = part.split_once("}}").filter(|(name, _)| is_identifier(name))
        else {
            segments.push(Segment::Text(["{{", part].concat()));
            continue;
        };
        segments.push(match (name.trim(), role) {
            ("board", _) => Segment::Board,
            ("specialists", _) => Segment::Specialists,
            ("name", Role::Specialist | Role::Critic) => Segment::Name,
            ("capability", Role::Specialist | Role::Critic) => Segment::Capability,
            (name, _) => {
                return Err(BadInput::new(
                    format!("unknown placeholder {{{{{name}}}}}"),
                    "use {{board}}, {{specialists}} or, for a specialist or the critic, {{name}} \
                     and {{capability}}",
                ));
            }
        });
        segments.push(Segment::Text(text.to_owned()));
    }
    Ok(segments)
}

/// A team's templates, and their layout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "SerializedPrompts", try_from = "SerializedPrompts")]
pub struct Prompts {
    templates: BTreeMap<Role, Template>,
    /// The position of the board in each prompt.
    pub layout: Layout,
}

/// The serialized form of `Prompts`.
#[derive(Serialize, Deserialize)]
struct SerializedPrompts {
    #[serde(flatten)]
    templates: BTreeMap<Role, String>,
    layout: Layout,
}

impl From<Prompts> for SerializedPrompts {
    fn from(Prompts { templates, layout }: Prompts) -> Self {
        let templates =
            templates.into_iter().map(|(role, template)| (role, template.source)).collect();
        Self { templates, layout }
    }
}

impl TryFrom<SerializedPrompts> for Prompts {
    type Error = BadInput;

    fn try_from(serialized: SerializedPrompts) -> Result<Self, BadInput> {
        let SerializedPrompts { templates, layout } = serialized;
        let parse_template = |(role, text): (Role, String)| Ok((role, Template::new(role, &text)?));
        let templates =
            templates.into_iter().map(parse_template).collect::<Result<_, BadInput>>()?;
        Ok(Self { templates, layout })
    }
}

impl Default for Prompts {
    fn default() -> Self {
        let mut prompts = Self { templates: BTreeMap::new(), layout: Layout::default() };
        for role in Role::list_default_roles() {
            prompts.include_role(role);
        }
        prompts
    }
}

impl Prompts {
    /// Replaces the template of `role`.
    pub fn set_template(&mut self, role: Role, template: Template) {
        self.templates.insert(role, template);
    }

    /// Adds the built-in template for `role`, unless the role already has a template.
    pub fn include_role(&mut self, role: Role) {
        #[expect(clippy::expect_used, reason = "tests use every built-in template")]
        let built_in =
            || Template::new(role, role.get_default_template()).expect("a valid template");
        self.templates.entry(role).or_insert_with(built_in);
    }

    /// Renders the prompt for `role`. Returns it with the `(round, end offset)` of each shared
    /// prefix. `member` is `None` for a role that is not a team member.
    pub(crate) fn render(
        &self,
        role: Role,
        member: Option<&Member>,
        roster: &Roster,
        selectable: &Roster,
        board: &Board,
    ) -> (String, Vec<(u32, usize)>) {
        let segments =
            self.templates.get(&role).into_iter().flat_map(|template| match self.layout {
                Layout::BoardFirst => &template.board_first,
                Layout::AsWritten => &template.as_written,
            });
        let board_bytes: usize = board.entries().map(|entry| entry.content.len() + 64).sum();
        let text_bytes = segments.clone().map(|segment| match segment {
            Segment::Text(text) => text.len(),
            _ => 0,
        });
        // Exceeding the capacity would double it, for as long as the call is in flight.
        let mut output = String::with_capacity(board_bytes + text_bytes.sum::<usize>() + 1024);
        let mut prefix_ends = Vec::new();
        for segment in segments {
            match (segment, member) {
                (Segment::Text(text), _) => output.push_str(text),
                (Segment::Board, _) => {
                    prefix_ends =
                        board.write_to_prompt(|entry| roster.is_code(&entry.author), &mut output)
                }
                (Segment::Specialists, _) => selectable.write_to_prompt(&mut output),
                (Segment::Name, Some(member)) => output.push_str(&member.name),
                (Segment::Capability, Some(member)) => {
                    write_escaped(&member.capability, &mut output)
                }
                (Segment::Name | Segment::Capability, None) => {}
            }
        }
        (output, if self.layout == Layout::BoardFirst { prefix_ends } else { Vec::new() })
    }
}
