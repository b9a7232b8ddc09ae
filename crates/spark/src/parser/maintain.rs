//! Delta's own statements: `OPTIMIZE`, `REORG`, `VACUUM`, `RESTORE`, `GENERATE` and `CONVERT`.

use super::cursor::Parser;
use crate::Result;
use crate::plan::Command;

impl Parser<'_> {
    pub fn optimize(&mut self) -> Result<Command> {
        let table = self.delta_table()?;
        let full = self.eat("FULL");
        let condition = self.after("WHERE", Self::expr)?;
        let zorder_by = self.after("ZORDER BY", |parser| parser.loose_list(Self::name))?;
        Ok(Command::Optimize { table, condition, zorder_by: zorder_by.unwrap_or_default(), full })
    }

    pub fn reorg(&mut self) -> Result<Command> {
        self.expect("TABLE")?;
        let table = self.name()?;
        let condition = self.after("WHERE", Self::expr)?;
        self.expect("APPLY (")?;
        self.refuse("REORG with", &["UPGRADE UNIFORM"])?;
        self.expect("PURGE )")?;
        Ok(Command::Purge { table, condition })
    }

    pub fn restore(&mut self) -> Result<Command> {
        self.eat("TABLE");
        let table = self.name()?;
        self.eat("TO");
        let as_of = self.as_of()?;
        let as_of = as_of.ok_or_else(|| self.expected("VERSION AS OF or TIMESTAMP AS OF"))?;
        Ok(Command::Restore { table, as_of })
    }

    pub fn generate(&mut self) -> Result<Command> {
        let mode = self.identifier()?;
        self.expect("FOR TABLE")?;
        Ok(Command::Generate { table: self.name()?, mode })
    }

    pub fn vacuum(&mut self) -> Result<Command> {
        let table = self.delta_table()?;
        let (mut retain_hours, mut dry_run, mut lite) = (None, false, false);
        let mut seen = Vec::new();
        let clauses = ["RETAIN", "DRY RUN", "LITE", "FULL"];
        while let Some(clause) = self.next_clause(&clauses, &mut seen)? {
            match clause {
                "RETAIN" => retain_hours = Some(self.retention_hours()?),
                "DRY RUN" => dry_run = true,
                _ => lite |= clause == "LITE",
            }
        }
        self.refuse("VACUUM", &["USING INVENTORY"])?;
        if lite && seen.contains(&"FULL") {
            let message = "VACUUM is either LITE or FULL";
            return Err(self.error_at(self.peek(), "DUPLICATE_CLAUSES", message));
        }
        Ok(Command::Vacuum { table, retain_hours, dry_run, lite })
    }

    fn retention_hours(&mut self) -> Result<f64> {
        let sign = if self.eat("-") { -1.0 } else { 1.0 };
        let count: f64 = self.unsigned()?;
        let units =
            [("HOURS", 1), ("HOUR", 1), ("DAYS", 24), ("DAY", 24), ("WEEKS", 168), ("WEEK", 168)];
        let hours = self.choose(&units).ok_or_else(|| self.expected("HOURS or DAYS"))?;
        Ok(sign * count * f64::from(hours))
    }

    pub fn convert(&mut self) -> Result<Command> {
        self.expect("TO DELTA")?;
        let table = self.name()?;
        let statistics = !self.eat("NO STATISTICS");
        let columns =
            self.after("PARTITIONED BY", |parser| parser.bracketed_list(Self::column_definition))?;
        Ok(Command::ConvertToDelta {
            table,
            statistics,
            partitioned_by: columns.unwrap_or_default(),
        })
    }
}
