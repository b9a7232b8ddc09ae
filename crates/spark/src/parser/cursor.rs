//! The parser's position among the tokens of one statement, and errors that point at it.

use bayou_types::Name;

use super::arguments::Arguments;
use super::lexer::{Kind, Token};
use crate::limits::{MAX_NESTING, MAX_TOKENS};
use crate::plan::CommonTable;
use crate::{Error, Result};

/// How many characters of a long line an error shows on each side of its place.
const EXCERPT_CHARS: usize = 60;

pub(super) struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    position: usize,
    /// How many productions are open.
    depth: usize,
    /// The height of the tallest tree that the innermost open production has built.
    height: usize,
    /// A command's leading `WITH`, which each query directly inside the command receives.
    pub leading_tables: Vec<CommonTable>,
    pub arguments: &'a Arguments,
}

impl<'a> Parser<'a> {
    /// Runs a production that must use up every token.
    pub fn whole<T>(
        text: &'a str,
        mut tokens: impl Iterator<Item = Token<'a>>,
        arguments: &'a Arguments,
        production: fn(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut parser = Self {
            text,
            tokens: tokens.by_ref().take(MAX_TOKENS).collect(),
            position: 0,
            depth: 0,
            height: 0,
            leading_tables: Vec::new(),
            arguments,
        };
        if tokens.next().is_some() {
            let message = format!(
                "The statement has more than {MAX_TOKENS} words and symbols. Split it, or load its \
                 values from a file"
            );
            return Err(parser.error_at(parser.peek(), "FAILED_TO_PARSE_TOO_COMPLEX", &message));
        }
        let parsed = production(&mut parser)?;
        if parser.at_end() { Ok(parsed) } else { Err(parser.expected("the end of the statement")) }
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens.get(self.position + distance).copied().unwrap_or_else(|| Token {
            kind: Kind::End,
            text: "",
            start: self.tokens.last().map_or(0, Token::end),
        })
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.position += 1;
        token
    }

    /// How many of the tokens before the next are `symbol`.
    pub fn count_behind(&self, symbol: &str) -> usize {
        self.tokens.iter().take(self.position).filter(|token| token.is(symbol)).count()
    }

    pub fn at_end(&self) -> bool {
        self.position >= self.tokens.len()
    }

    /// Whether the next tokens are `phrase`: keywords and symbols with a space between each two.
    pub fn at(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(distance, word)| self.ahead(distance).is(word))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            self.position += phrase.split(' ').count();
        }
        found
    }

    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// Consumes the first phrase that comes next, and gives the value paired with it.
    pub fn choose<T: Clone>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, value)| value.clone())
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        match phrase.split(' ').find(|word| !self.eat(word)) {
            Some(missing) => Err(self.expected(&format!("'{missing}'"))),
            None => Ok(()),
        }
    }

    /// Runs `production` if `phrase` comes next.
    pub fn after<T>(
        &mut self,
        phrase: &str,
        production: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(phrase).then(|| production(self)).transpose()
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn bracketed<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let parsed = inner(self)?;
        self.expect(")")?;
        Ok(parsed)
    }

    pub fn bracketed_list<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.bracketed(|parser| parser.list(item))
    }

    /// A bracketed list that may be `()`.
    pub fn arguments<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.eat("( )") { Ok(Vec::new()) } else { self.bracketed_list(item) }
    }

    /// The distance of the token after the bracket that closes the one at `distance`.
    pub fn past_brackets(&self, distance: usize) -> usize {
        let mut open = 0_isize;
        let rest = self.tokens.iter().skip(self.position + distance);
        let inside = rest.take_while(|token| {
            open += isize::from(token.is("(")) - isize::from(token.is(")"));
            open > 0
        });
        distance + inside.count() + 1
    }

    pub fn identifier(&mut self) -> Result<String> {
        let token = self.peek();
        let identifier = match token.kind {
            Kind::Word => token.text.to_owned(),
            Kind::Quoted => unquoted(token.text).replace("``", "`"),
            _ => return Err(self.expected("a name")),
        };
        self.advance();
        Ok(identifier)
    }

    pub fn name(&mut self) -> Result<Name> {
        if self.at("IDENTIFIER (")
            && (self.ahead(2).kind == Kind::String || self.ahead(2).is_any(&[":", "?"]))
        {
            return Err(self.refusal("The IDENTIFIER clause"));
        }
        let mut parts = vec![self.identifier()?];
        while self.eat(".") {
            parts.push(self.identifier()?);
        }
        Ok(Name(parts))
    }

    /// The text from `first` to the last token consumed.
    pub fn text_since(&self, first: Token<'a>) -> &'a str {
        let last = self.position.checked_sub(1).and_then(|at| self.tokens.get(at));
        last.and_then(|last| self.text.get(first.start..last.end())).unwrap_or_default()
    }

    /// Runs a production that can contain itself.
    pub fn nested<T>(&mut self, production: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_NESTING {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let parsed = self.beside(|parser| {
            let parsed = production(parser)?;
            parser.grow().map(|()| parsed)
        });
        self.depth -= 1;
        parsed
    }

    /// Runs a production whose tree stands beside those built so far, and not on top of them.
    pub fn beside<T>(&mut self, production: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let siblings = std::mem::take(&mut self.height);
        let parsed = production(self)?;
        self.height = self.height.max(siblings);
        Ok(parsed)
    }

    /// Counts a node that a loop puts on top of what it has built so far.
    pub fn grow(&mut self) -> Result<()> {
        self.height += 1;
        if self.height > MAX_NESTING { Err(self.too_deep()) } else { Ok(()) }
    }

    fn too_deep(&self) -> Error {
        let message = format!("The statement nests more than {MAX_NESTING} levels deep");
        self.error_at(self.peek(), "FAILED_TO_PARSE_TOO_COMPLEX", &message)
    }

    /// Refuses any of `phrases`, which are Spark's or Delta's syntax, if one comes next.
    pub fn refuse(&self, context: &str, phrases: &[&str]) -> Result<()> {
        let starts_name = |phrase: &str| self.ahead(phrase.split(' ').count()).is_any(&[".", "="]);
        match phrases.iter().find(|phrase| self.at(phrase) && !starts_name(phrase)) {
            Some(phrase) => {
                let feature = format!("{context} {}", phrase.trim_end_matches(" ("));
                Err(self.refusal(feature.trim_start()))
            }
            None => Ok(()),
        }
    }

    pub fn refusal(&self, feature: &str) -> Error {
        self.error_at(self.peek(), "UNSUPPORTED_FEATURE", &format!("{feature} is not supported"))
    }

    pub fn expected(&self, wanted: &str) -> Error {
        let token = self.peek();
        let near = if self.is_confidential() { "..." } else { token.text };
        let near: String = near.chars().take(EXCERPT_CHARS).collect();
        let (class, message) = match token.kind {
            Kind::Unclosed if token.text.starts_with("/*") => {
                ("UNCLOSED_BRACKETED_COMMENT", "This comment has no closing */".to_owned())
            }
            Kind::Unclosed => {
                ("PARSE_SYNTAX_ERROR", "Syntax error: this quote is never closed".to_owned())
            }
            Kind::End => {
                ("PARSE_SYNTAX_ERROR", format!("Syntax error at end of input: expected {wanted}"))
            }
            _ => (
                "PARSE_SYNTAX_ERROR",
                format!("Syntax error at or near '{near}': expected {wanted}"),
            ),
        };
        self.error_at(token, class, &message)
    }

    /// Text that names a storage setting or signs a URL may hold a credential, so no error
    /// repeats it.
    fn is_confidential(&self) -> bool {
        let text = self.text.to_ascii_lowercase();
        ["fs.s3a.", "fs.azure.", "fs.gs.", "?sig=", "&sig="].iter().any(|mark| text.contains(mark))
    }

    /// An error with the token's line and position, and a caret under it.
    pub fn error_at(&self, token: Token<'_>, class: &'static str, message: &str) -> Error {
        let (before, after) = self.text.split_at_checked(token.start).unwrap_or((self.text, ""));
        let line = before.matches('\n').count() + 1;
        let left = before.rsplit('\n').next().unwrap_or_default();
        let position = left.chars().count();
        if self.is_confidential() {
            return Error::new(class, format!("{message} (line {line}, pos {position})"));
        }
        let left: String = left.chars().skip(position.saturating_sub(EXCERPT_CHARS)).collect();
        let right = after.lines().next().unwrap_or_default();
        let right: String = right.chars().take(EXCERPT_CHARS).collect();
        let indent: String = left.chars().map(|c| if c == '\t' { c } else { ' ' }).collect();
        let place = format!("(line {line}, pos {position})\n\n{left}{right}\n{indent}^");
        Error::new(class, format!("{message} {place}"))
    }
}

/// The text between a token's first and last character.
pub(super) fn unquoted(text: &str) -> &str {
    text.get(1..text.len().saturating_sub(1)).unwrap_or_default()
}
