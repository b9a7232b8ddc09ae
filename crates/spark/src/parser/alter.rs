//! `ALTER`, `COMMENT ON` and `DROP`.

use super::cursor::Parser;
use super::statement::DATABASE;
use crate::Result;
use crate::plan::{Alteration, ColumnPosition, Command, NewColumn};

const UNSUPPORTED_CHANGES: &[&str] = &[
    "ADD CONSTRAINT",
    "ADD PARTITION",
    "ADD IF NOT EXISTS",
    "DROP CONSTRAINT",
    "DROP COLUMN",
    "DROP COLUMNS",
    "DROP FEATURE",
    "DROP PARTITION",
    "DROP",
    "RENAME COLUMN",
    "ALTER COLUMN",
    "ALTER",
    "CHANGE COLUMN",
    "CHANGE",
    "REPLACE COLUMNS",
    "CLUSTER BY",
    "SET LOCATION",
    "SET SERDE",
    "SET SERDEPROPERTIES",
    "SET FILEFORMAT",
    "PARTITION",
    "RECOVER PARTITIONS",
    "DEFAULT COLLATION",
    "AS",
    "WITH SCHEMA",
];

impl Parser<'_> {
    pub fn alter(&mut self) -> Result<Command> {
        self.refuse("ALTER", DATABASE)?;
        let view = self.choose(&[("TABLE", false), ("VIEW", true)]);
        let view = view.ok_or_else(|| self.expected("TABLE or VIEW"))?;
        let name = self.name()?;
        self.refuse(if view { "ALTER VIEW" } else { "ALTER TABLE" }, UNSUPPORTED_CHANGES)?;
        let change = if !view && self.eat_any(&["ADD COLUMNS", "ADD COLUMN"]) {
            Alteration::AddColumns(self.loose_list(Self::new_column)?)
        } else if self.eat("SET TBLPROPERTIES") {
            Alteration::SetProperties(self.properties()?)
        } else if self.eat("UNSET TBLPROPERTIES") {
            let if_exists = self.eat("IF EXISTS");
            Alteration::UnsetProperties {
                keys: self.bracketed_list(Self::property_key)?,
                if_exists,
            }
        } else if self.eat("RENAME TO") {
            Alteration::Rename(self.name()?)
        } else {
            return Err(
                self.expected("ADD COLUMNS, SET TBLPROPERTIES, UNSET TBLPROPERTIES or RENAME TO")
            );
        };
        Ok(Command::Alter { name, view, change })
    }

    fn new_column(&mut self) -> Result<NewColumn> {
        let mut parent = self.name()?.0;
        let field = self.column_named(parent.pop().unwrap_or_default())?;
        let position = match self.after("AFTER", Self::identifier)? {
            Some(sibling) => ColumnPosition::After(sibling),
            None if self.eat("FIRST") => ColumnPosition::First,
            None => ColumnPosition::Last,
        };
        Ok(NewColumn { parent, field, position })
    }

    pub fn comment_on_table(&mut self) -> Result<Command> {
        self.refuse("COMMENT", &["ON COLUMN"])?;
        self.expect("ON TABLE")?;
        let table = self.name()?;
        self.expect("IS")?;
        let comment = (!self.eat("NULL")).then(|| self.string()).transpose()?;
        Ok(Command::CommentOnTable { table, comment })
    }

    pub fn drop(&mut self) -> Result<Command> {
        let unsupported = ["FUNCTION", "TEMPORARY FUNCTION", "TEMPORARY VARIABLE", "INDEX", "ROLE"];
        self.refuse("DROP", &unsupported)?;
        let kind = self.peek();
        if !self.eat_any(DATABASE) && !self.eat_any(&["TABLE", "VIEW"]) {
            return Err(self.expected("TABLE, VIEW or DATABASE"));
        }
        let if_exists = self.eat("IF EXISTS");
        let name = self.name()?;
        Ok(if kind.is("TABLE") {
            Command::DropTable { name, if_exists, purge: self.eat("PURGE") }
        } else if kind.is("VIEW") {
            Command::DropView { name, if_exists }
        } else {
            let cascade = self.choose(&[("CASCADE", true), ("RESTRICT", false)]).unwrap_or(false);
            Command::DropDatabase { name, if_exists, cascade }
        })
    }
}
