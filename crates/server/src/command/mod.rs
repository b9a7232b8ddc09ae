//! Commands: the requests that are sent for their effect.

mod merge;
mod view;
mod write;

use std::borrow::Cow;

use crate::error::{required, unsupported_case};
use crate::proto::command::CommandType;
use crate::proto::relation::RelType;
use crate::stream::Request;
use crate::translate::{Action, Translator};
use crate::{Result, proto};

pub use self::write::names;

impl Translator<'_> {
    pub fn command(&mut self, command: &proto::Command) -> Result<Action> {
        match required(&command.command_type, "command")? {
            CommandType::SqlCommand(sql) => self.sql_command(sql),
            CommandType::CreateDataframeView(view) => self.create_view(view).map(Action::perform),
            CommandType::WriteOperation(write) => self.write(write).map(Action::perform),
            CommandType::WriteOperationV2(write) => self.write_to(write).map(Action::perform),
            CommandType::MergeIntoTableCommand(it) => self.merge_into(it).map(Action::perform),
            CommandType::Extension(it) => crate::delta::command(it).map(Action::perform),
            CommandType::RegisterFunction(udf) => self.register(udf),
            CommandType::CheckpointCommand(it) => {
                self.query(required(&it.relation, "relation")?).map(Action::Checkpoint)
            }
            CommandType::RemoveCachedRemoteRelationCommand(it) => {
                self.client.frames.remove(&required(&it.relation, "relation")?.relation_id);
                Ok(Action::Done)
            }
            CommandType::WriteStreamOperationStart(start) => self.write_stream(start),
            CommandType::StreamingQueryCommand(it) => Ok(Request::OfQuery(it.clone()).into()),
            CommandType::StreamingQueryManagerCommand(it) => {
                Ok(Request::OfSession(it.clone()).into())
            }
            CommandType::StreamingQueryListenerBusCommand(it) => Ok(Action::Listen(*it)),
            other => Err(unsupported_case("command", other)),
        }
    }

    #[expect(deprecated, reason = "Scala and Java clients send their text in these fields")]
    fn sql_command(&mut self, command: &proto::SqlCommand) -> Result<Action> {
        let bare = || {
            let sql = proto::Sql {
                query: command.sql.clone(),
                args: command.args.clone(),
                pos_args: command.pos_args.clone(),
                named_arguments: command.named_arguments.clone(),
                pos_arguments: command.pos_arguments.clone(),
            };
            Cow::Owned(proto::Relation { common: None, rel_type: Some(RelType::Sql(sql)) })
        };
        let input = &*command.input.as_ref().map_or_else(bare, Cow::Borrowed);
        // SQL over DataFrames may nest deeper than a client can decode, so it keeps its own copy.
        let is_flat = matches!(input.rel_type, Some(RelType::Sql(_)));
        let relation = is_flat.then(|| Box::new(input.clone()));
        Ok(Action::Sql { statement: self.statement(input)?, relation })
    }
}
