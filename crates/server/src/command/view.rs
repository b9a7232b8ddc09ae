//! `createTempView` and its kin.

use bayou_spark::parse_name;
use bayou_spark::plan::{Command, CreateMode, CreateView, GLOBAL_DATABASE};

use crate::error::required;
use crate::translate::Translator;
use crate::{Result, proto};

impl Translator<'_> {
    pub(super) fn create_view(
        &mut self,
        view: &proto::CreateDataFrameViewCommand,
    ) -> Result<Command> {
        let mut name = parse_name(&view.name)?;
        if view.is_global {
            self.is_shared = true;
            name.0.insert(0, GLOBAL_DATABASE.to_owned());
        }
        Ok(Command::CreateView(CreateView {
            name,
            mode: if view.replace { CreateMode::OrReplace } else { CreateMode::Create },
            temporary: true,
            columns: Vec::new(),
            comment: None,
            properties: Vec::new(),
            query: self.query(required(&view.input, "input")?)?,
            text: String::new(),
        }))
    }
}
