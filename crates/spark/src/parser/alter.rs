//! `ALTER`, `COMMENT ON` and `DROP`.

use bayou_types::{Name, same_name};

use super::cursor::Parser;
use super::statement::DATABASE;
use crate::Result;
use crate::plan::{Alteration, ColumnChange, ColumnPosition, Command, NewColumn};

const UNSUPPORTED_CHANGES: &[&str] = &[
    "ADD PARTITION",
    "ADD IF NOT EXISTS",
    "DROP PARTITION",
    "DROP IF EXISTS PARTITION",
    "CLUSTER BY AUTO",
    "REPLACE COLUMNS",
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
        let change = if self.eat("SET TBLPROPERTIES") {
            Alteration::SetProperties(self.properties()?)
        } else if self.eat("UNSET TBLPROPERTIES") {
            let if_exists = self.eat("IF EXISTS");
            Alteration::UnsetProperties {
                keys: self.bracketed_list(Self::property_key)?,
                if_exists,
            }
        } else if self.eat("RENAME TO") {
            return Ok(Command::Rename { from: name, to: self.name()? });
        } else if view {
            return Err(self.expected("SET TBLPROPERTIES, UNSET TBLPROPERTIES or RENAME TO"));
        } else {
            self.table_change()?
        };
        Ok(Command::Alter { name, view, change })
    }

    fn table_change(&mut self) -> Result<Alteration> {
        Ok(if self.eat_any(&["ADD COLUMNS", "ADD COLUMN"]) {
            Alteration::AddColumns(self.loose_list(Self::new_column)?)
        } else if self.eat("RENAME COLUMN") {
            let column = self.name()?;
            self.expect("TO")?;
            Alteration::RenameColumn { column, name: self.identifier()? }
        } else if self.eat_any(&["DROP COLUMNS", "DROP COLUMN"]) {
            let if_exists = self.eat("IF EXISTS");
            Alteration::DropColumns { columns: self.loose_list(Self::name)?, if_exists }
        } else if self.eat_any(&["ALTER COLUMN", "ALTER", "CHANGE COLUMN", "CHANGE"]) {
            Alteration::ChangeColumns(self.column_changes()?)
        } else if self.eat("ADD") {
            if !self.at_constraint() {
                return Err(self.expected("COLUMNS or CONSTRAINT"));
            }
            Alteration::AddConstraint(self.constraint()?)
        } else if self.eat("DROP CONSTRAINT") {
            let if_exists = self.eat("IF EXISTS");
            Alteration::DropConstraint { name: self.identifier()?, if_exists }
        } else if self.eat("DROP FEATURE") {
            let name = self.property_key()?;
            Alteration::DropFeature { name, truncate_history: self.eat("TRUNCATE HISTORY") }
        } else if self.eat("CLUSTER BY NONE") {
            Alteration::ClusterBy(Vec::new())
        } else if self.eat("CLUSTER BY") {
            Alteration::ClusterBy(self.bracketed_list(Self::name)?)
        } else {
            return Err(self.expected("ADD, ALTER, DROP, RENAME, CLUSTER BY, SET or UNSET"));
        })
    }

    fn new_column(&mut self) -> Result<NewColumn> {
        let mut parent = self.name()?.0;
        let field = self.column_named(parent.pop().unwrap_or_default())?;
        Ok(NewColumn {
            parent,
            field,
            position: self.column_position()?.unwrap_or(ColumnPosition::Last),
        })
    }

    fn column_position(&mut self) -> Result<Option<ColumnPosition>> {
        let after = self.after("AFTER", Self::identifier)?.map(ColumnPosition::After);
        Ok(after.or_else(|| self.eat("FIRST").then_some(ColumnPosition::First)))
    }

    fn column_changes(&mut self) -> Result<Vec<(Name, ColumnChange)>> {
        let (mut changes, mut column) = (Vec::new(), self.name()?);
        if same_name(self.peek().text.trim_matches('`'), column.last()) && self.at_hive_type() {
            return self.hive_change(&column);
        }
        loop {
            changes.push((column, self.column_change()?));
            if !self.eat(",") {
                return Ok(changes);
            }
            let start = self.peek();
            column = self.name()?;
            let overlaps =
                |other: &Name| other.0.iter().zip(&column.0).all(|(a, b)| same_name(a, b));
            if changes.iter().any(|(other, _)| overlaps(other)) {
                let message = format!("{} is changed twice, whole or in part", column.quoted());
                return Err(self.error_at(start, "NOT_SUPPORTED_CHANGE_SAME_COLUMN", &message));
            }
        }
    }

    /// Whether a type follows a repeated name, which `type TYPE INT` and `first FIRST` only seem to.
    fn at_hive_type(&self) -> bool {
        let is_action =
            self.peek().is_any(&["TYPE", "AFTER"]) && self.ahead(2).is_any(&["", ",", "(", "<"]);
        self.ahead(1).is_identifier() && !is_action
    }

    fn column_change(&mut self) -> Result<ColumnChange> {
        let plain = [
            ("SET NOT NULL", ColumnChange::Nullable(false)),
            ("DROP NOT NULL", ColumnChange::Nullable(true)),
            ("DROP DEFAULT", ColumnChange::Default(None)),
            ("SYNC IDENTITY", ColumnChange::SyncIdentity),
        ];
        if let Some(change) = self.choose(&plain) {
            Ok(change)
        } else if let Some(position) = self.column_position()? {
            Ok(ColumnChange::Position(position))
        } else if self.eat("TYPE") {
            self.column_type().map(ColumnChange::Type)
        } else if self.eat("COMMENT") {
            self.string().map(ColumnChange::Comment)
        } else if self.eat("SET DEFAULT") {
            Ok(ColumnChange::Default(Some(self.expr_text()?)))
        } else if self.peek().is_identifier()
            && self.ahead(1).is_identifier()
            && !self.peek().is_any(&["SET", "DROP"])
        {
            let message = "CHANGE COLUMN cannot rename a column. Use RENAME COLUMN";
            Err(self.error_at(self.peek(), "OPERATION_NOT_ALLOWED", message))
        } else {
            Err(self.expected("TYPE, COMMENT, FIRST, AFTER, SET, DROP or SYNC IDENTITY"))
        }
    }

    /// `CHANGE COLUMN a a INT COMMENT 'text' FIRST`, after the first name.
    fn hive_change(&mut self, column: &Name) -> Result<Vec<(Name, ColumnChange)>> {
        self.advance();
        let mut changes = vec![ColumnChange::Type(self.column_type()?)];
        self.refuse("CHANGE COLUMN with a type and", &["NOT NULL"])?;
        changes.extend(self.after("COMMENT", Self::string)?.map(ColumnChange::Comment));
        changes.extend(self.column_position()?.map(ColumnChange::Position));
        Ok(changes.into_iter().map(|change| (column.clone(), change)).collect())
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
