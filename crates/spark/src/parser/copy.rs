//! `COPY INTO`.

use super::cursor::Parser;
use crate::Result;
use crate::plan::{Command, CopyInto, InsertColumns, Properties};

impl Parser<'_> {
    pub fn copy_into(&mut self) -> Result<Command> {
        let table = self.name()?;
        let columns = if self.eat("BY POSITION") {
            InsertColumns::ByPosition
        } else if self.at("(") {
            InsertColumns::Listed(self.bracketed_list(Self::identifier)?)
        } else {
            InsertColumns::ByNameThroughout
        };
        self.expect("FROM")?;
        let (items, path) = match self.at("(") {
            true => self.bracketed(|parser| {
                parser.expect("SELECT")?;
                let items = parser.list(Self::named_expr)?;
                parser.expect("FROM")?;
                Ok((items, parser.copied_path()?))
            })?,
            false => (Vec::new(), self.copied_path()?),
        };
        self.expect("FILEFORMAT")?;
        self.eat("=");
        let format = self.identifier()?;
        self.refuse("COPY INTO with", &["VALIDATE"])?;
        let files = self.after("FILES =", |parser| parser.bracketed_list(Self::string))?;
        let pattern = if files.is_none() { self.after("PATTERN =", Self::string)? } else { None };
        let format_options = self.copy_options("FORMAT_OPTIONS")?;
        let copy_options = self.copy_options("COPY_OPTIONS")?;
        Ok(Command::CopyInto(CopyInto {
            table,
            columns,
            items,
            path,
            format,
            files,
            pattern,
            format_options,
            copy_options,
        }))
    }

    fn copied_path(&mut self) -> Result<String> {
        let path = self.string()?;
        self.refuse("COPY INTO a path", &["WITH"])?;
        Ok(path)
    }

    fn copy_options(&mut self, clause: &str) -> Result<Properties> {
        Ok(self.after(clause, Self::properties)?.unwrap_or_default())
    }
}
