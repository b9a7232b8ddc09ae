//! Questions about a plan. None of them runs a command.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Field, Schema, SchemaRef};
use bayou_spark::functions::SPARK_VERSION;
use bayou_spark::plan::{Command, ExplainMode, Node, Query, Statement};
use bayou_types::quote_if_needed;
use bayou_types::schema::{METADATA_KEY, tree_string};
use futures::TryStreamExt;
use itertools::Itertools;
use regex::{Captures, Regex};

use crate::client::Client;
use crate::error::{malformed, required};
use crate::proto::analyze_plan_request::{self as ask, Analyze};
use crate::proto::analyze_plan_response::{self as answer, Result as Answer};
use crate::translate::{Operation, Translator, operation_of};
use crate::{Result, proto, types};

pub async fn analyze(
    client: Arc<Client>,
    request: proto::AnalyzePlanRequest,
) -> Result<proto::AnalyzePlanResponse> {
    Ok(proto::AnalyzePlanResponse {
        result: Some(answer(&client, required(&request.analyze, "question")?).await?),
        session_id: client.session_id.clone(),
        server_side_session_id: client.server_id.clone(),
    })
}

async fn answer(client: &Client, question: &Analyze) -> Result<Answer> {
    Ok(match question {
        Analyze::Schema(ask) => {
            let (_, schema) = checked(client, root(&ask.plan)?).await?;
            Answer::Schema(answer::Schema { schema: Some(types::schema_to_proto(&schema)?) })
        }
        Analyze::TreeString(ask) => {
            let (_, schema) = checked(client, root(&ask.plan)?).await?;
            Answer::TreeString(answer::TreeString { tree_string: tree(&schema, ask.level) })
        }
        Analyze::Explain(ask) => {
            Answer::Explain(answer::Explain { explain_string: explain(client, ask).await? })
        }
        Analyze::IsLocal(ask) => {
            let (query, _) = checked(client, root(&ask.plan)?).await?;
            Answer::IsLocal(answer::IsLocal { is_local: matches!(query.node, Node::Local(_)) })
        }
        Analyze::IsStreaming(ask) => {
            let (query, _) = checked(client, root(&ask.plan)?).await?;
            let is_streaming = client.session.is_streaming(&query).await?;
            Answer::IsStreaming(answer::IsStreaming { is_streaming })
        }
        Analyze::InputFiles(ask) => {
            let query = Translator::new(client).query(root(&ask.plan)?)?;
            let files = client.session.input_files(&query).await?;
            Answer::InputFiles(answer::InputFiles { files })
        }
        Analyze::SparkVersion(_) => {
            Answer::SparkVersion(answer::SparkVersion { version: SPARK_VERSION.to_owned() })
        }
        Analyze::DdlParse(ask) => {
            let parsed = Some(types::to_proto(&types::parse_type(&ask.ddl_string)?)?);
            Answer::DdlParse(answer::DdlParse { parsed })
        }
        Analyze::JsonToDdl(ask) => {
            let schema = types::parse_schema(&ask.json_string)?;
            let ddl_string = schema.fields().iter().map(|field| column_ddl(field)).join(",");
            Answer::JsonToDdl(answer::JsonToDdl { ddl_string })
        }
        Analyze::SameSemantics(ask) => {
            let (one, other) = (root(&ask.target_plan)?, root(&ask.other_plan)?);
            let result = fingerprint(one)? == fingerprint(other)?;
            Answer::SameSemantics(answer::SameSemantics { result })
        }
        Analyze::SemanticHash(ask) => {
            let result = fingerprint(root(&ask.plan)?)? as i32;
            Answer::SemanticHash(answer::SemanticHash { result })
        }
        Analyze::Persist(ask) => {
            let relation = required(&ask.relation, "relation")?;
            checked(client, relation).await?;
            client.persist(relation, ask.storage_level);
            Answer::Persist(answer::Persist {})
        }
        Analyze::Unpersist(ask) => {
            client.unpersist(required(&ask.relation, "relation")?);
            Answer::Unpersist(answer::Unpersist {})
        }
        Analyze::GetStorageLevel(ask) => {
            let storage_level = Some(client.storage_level(required(&ask.relation, "relation")?));
            Answer::GetStorageLevel(answer::GetStorageLevel { storage_level })
        }
    })
}

pub fn root(plan: &Option<proto::Plan>) -> Result<&proto::Relation> {
    match operation_of(required(plan, "plan")?)? {
        Operation::Relation(relation) => Ok(relation),
        Operation::Command(_) => Err(malformed("only a DataFrame can be analysed")),
    }
}

async fn checked(client: &Client, relation: &proto::Relation) -> Result<(Query, SchemaRef)> {
    let query = match crate::delta::unexecuted(relation)? {
        Some(counts) => counts.into(),
        None => Translator::new(client).query(relation)?,
    };
    let schema = client.session.schema(&query).await?;
    Ok((query, schema))
}

fn tree(schema: &Schema, level: Option<i32>) -> String {
    let most = level.and_then(|level| usize::try_from(level).ok()).filter(|level| *level > 0);
    let depth = |line: &str| line.split_once("--").map_or(0, |(bars, _)| bars.matches('|').count());
    let tree = tree_string(schema);
    tree.split_inclusive('\n').filter(|line| most.is_none_or(|most| depth(line) <= most)).collect()
}

async fn explain(client: &Client, ask: &ask::Explain) -> Result<String> {
    use ask::explain::ExplainMode as Asked;
    let mode = match ask.explain_mode() {
        Asked::Unspecified | Asked::Simple | Asked::Codegen => ExplainMode::Simple,
        Asked::Extended | Asked::Cost => ExplainMode::Extended,
        Asked::Formatted => ExplainMode::Formatted,
    };
    let statement = Statement::Query(Translator::new(client).query(root(&ask.plan)?)?);
    let rows = client.session.command(&Command::Explain { mode, statement }).await?;
    let batches: Vec<_> = rows.try_collect().await?;
    let columns = batches.iter().flat_map(|batch| batch.columns());
    Ok(columns.filter_map(|column| column.as_string_opt::<i32>()).flatten().flatten().collect())
}

fn column_ddl(field: &Field) -> String {
    let metadata = field.metadata().get(METADATA_KEY);
    let metadata = metadata.and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    let comment = metadata.as_ref().and_then(|metadata| metadata.get("comment")?.as_str());
    format!(
        "{} {}{}{}",
        quote_if_needed(field.name()),
        bayou_spark::types::sql_name(field.data_type()),
        if field.is_nullable() { "" } else { " NOT NULL" },
        comment.map(|text| format!(" COMMENT '{}'", text.replace('\'', "\\'"))).unwrap_or_default()
    )
}

/// The same for two DataFrames that were built by the same calls, wherever in the program.
fn fingerprint(relation: &proto::Relation) -> Result<u64> {
    const TEXT: &str = r#""(?:[^"\\]|\\.)*""#;
    let accidents = format!(r"(call_site: {TEXT})|plan_id: Some\((\d+)\)|{TEXT}");
    let (printed, mut numbers) = (format!("{relation:?}"), HashMap::new());
    let essence =
        Regex::new(&accidents).map_err(malformed)?.replace_all(&printed, |found: &Captures| {
            let next = numbers.len();
            match (found.get(1), found.get(2)) {
                (Some(_), _) => String::new(),
                (_, Some(id)) => numbers.entry(id.as_str().to_owned()).or_insert(next).to_string(),
                _ => found.get_match().as_str().to_owned(),
            }
        });
    let mut hasher = DefaultHasher::new();
    essence.hash(&mut hasher);
    Ok(hasher.finish())
}
