//! `spark.catalog`. Each call arrives as a root relation, and the client reads its answer by the
//! positions of the columns.

mod listing;

use std::collections::{HashMap, HashSet};

use arrow::array::{BooleanArray, StringArray};
use bayou_spark::parse_name;
use bayou_spark::plan::{Command, CreateDatabase, CreateTable, GLOBAL_DATABASE, Node, Read};
use bayou_types::Name;

use self::listing::CATALOG;
use crate::error::{required, unsupported_case};
use crate::proto::catalog::CatType as Call;
use crate::relation::read::properties;
use crate::translate::{Action, Translator};
use crate::{Error, ErrorKind, Result, proto, types};

/// What a session has asked of `spark.catalog` and may ask about again.
#[derive(Default)]
pub struct Remembered {
    /// The plans of `createTable` calls. Each is also the DataFrame that the call returned.
    created: HashSet<i64>,
}

impl Translator<'_> {
    /// Gives `None` for a call that stands for a table's rows.
    pub fn catalog(
        &self,
        catalog: &proto::Catalog,
        plan_id: Option<i64>,
    ) -> Result<Option<Action>> {
        let call = required(&catalog.cat_type, "catalog call")?;
        if let Some(create) = creation(call)? {
            let is_new = plan_id.is_none_or(|id| self.client.catalog.lock().created.insert(id));
            return Ok(is_new.then(|| Action::fetch(Command::CreateTable(create))));
        }
        match command(call)? {
            Some(command) => Ok(Some(Action::fetch(command))),
            None => self.catalog_answer(call).map(Some),
        }
    }

    fn catalog_answer(&self, call: &Call) -> Result<Action> {
        let rows = match call {
            Call::CurrentCatalog(_) => {
                return Action::value(None, StringArray::from(vec![CATALOG]));
            }
            Call::CurrentDatabase(_) => self.current_database(),
            Call::ListCatalogs(list) => self.list_catalogs(list.pattern.clone()),
            Call::ListDatabases(list) => self.list_databases(list.pattern.clone()),
            Call::GetDatabase(get) => self.databases(&[parse_name(&get.db_name)?]),
            Call::DatabaseExists(ask) => {
                return exists(self.databases(&[parse_name(&ask.db_name)?]));
            }
            Call::ListTables(list) => self.list_tables(&list.db_name, &list.pattern, false),
            Call::ListViews(list) => self.list_tables(&list.db_name, &list.pattern, true),
            Call::GetTable(get) => self.tables(&[within(&get.db_name, &get.table_name)?]),
            Call::TableExists(ask) => {
                return exists(self.tables(&[within(&ask.db_name, &ask.table_name)?]));
            }
            Call::ListColumns(list) => self.list_columns(&within(&list.db_name, &list.table_name)?),
            Call::ListFunctions(list) => {
                listing::list_functions(self.session(), list.pattern.as_deref())
            }
            Call::GetFunction(get) => listing::function(self.session(), &get.function_name),
            Call::FunctionExists(ask) => {
                return exists(listing::function(self.session(), &ask.function_name));
            }
            Call::DropTempView(drop) => return self.drop_temporary(Name::simple(&drop.view_name)),
            Call::DropGlobalTempView(drop) => {
                return self
                    .drop_temporary(Name(vec![GLOBAL_DATABASE.into(), drop.view_name.clone()]));
            }
            Call::IsCached(ask) => {
                let name = parse_name(&ask.table_name)?;
                return flag(None, self.wait(self.session().is_cached(&name))?);
            }
            other => Err(unsupported_case("catalog call", other)),
        };
        Ok(Action::Answer { command: None, rows: rows? })
    }

    fn drop_temporary(&self, name: Name) -> Result<Action> {
        let found = self.wait(self.session().table_info(&name));
        let is_temporary = found.is_ok_and(|table| table.kind == "TEMPORARY");
        flag(is_temporary.then_some(Command::DropView { name, if_exists: true }), is_temporary)
    }
}

/// The rows of the table that a `createTable` call has made.
pub fn created_table(catalog: &proto::Catalog) -> Result<Node> {
    match creation(required(&catalog.cat_type, "catalog call")?)? {
        Some(create) => Ok(Node::Read(Read::from(create.name))),
        None => Err(Error::lacking("A catalog call inside a query")),
    }
}

fn creation(call: &Call) -> Result<Option<CreateTable>> {
    let create = |name, path: &Option<_>, format: &Option<_>, schema: &Option<_>, options| {
        let mut options: HashMap<_, _> = Clone::clone(options);
        // Ibis names the format among the options.
        let format = format.clone().or_else(|| options.remove("format"));
        Result::<_>::Ok(CreateTable {
            name: parse_name(name)?,
            columns: schema
                .as_ref()
                .map(types::columns_from_proto)
                .transpose()?
                .unwrap_or_default(),
            format,
            location: path.clone(),
            options: properties(&options),
            ..CreateTable::default()
        })
    };
    Ok(match call {
        Call::CreateTable(it) => Some(CreateTable {
            comment: it.description.clone().filter(|text| !text.is_empty()),
            ..create(&it.table_name, &it.path, &it.source, &it.schema, &it.options)?
        }),
        Call::CreateExternalTable(it) => {
            Some(create(&it.table_name, &it.path, &it.source, &it.schema, &it.options)?)
        }
        _ => None,
    })
}

/// The statement that does what `call` does, and gives the answer that it wants.
fn command(call: &Call) -> Result<Option<Command>> {
    Ok(Some(match call {
        Call::SetCurrentDatabase(it) => Command::UseDatabase { name: parse_name(&it.db_name)? },
        Call::CreateDatabase(it) => Command::CreateDatabase(CreateDatabase {
            name: parse_name(&it.db_name)?,
            if_not_exists: it.if_not_exists,
            properties: properties(&it.properties),
            ..CreateDatabase::default()
        }),
        Call::DropDatabase(it) => {
            let (if_exists, cascade) = (it.if_exists, it.cascade);
            Command::DropDatabase { name: parse_name(&it.db_name)?, if_exists, cascade }
        }
        Call::DropTable(it) => {
            let (if_exists, purge) = (it.if_exists, it.purge);
            Command::DropTable { name: parse_name(&it.table_name)?, if_exists, purge }
        }
        Call::DropView(it) => {
            Command::DropView { name: parse_name(&it.view_name)?, if_exists: it.if_exists }
        }
        Call::TruncateTable(it) => {
            Command::Truncate { table: parse_name(&it.table_name)?, partition: Vec::new() }
        }
        Call::ListPartitions(it) => {
            Command::ShowPartitions { table: parse_name(&it.table_name)?, partition: Vec::new() }
        }
        Call::GetTableProperties(it) => {
            Command::ShowProperties { table: parse_name(&it.table_name)?, key: None }
        }
        Call::GetCreateTableString(it) => {
            Command::ShowCreateTable { table: parse_name(&it.table_name)? }
        }
        Call::SetCurrentCatalog(it) => Command::SetCatalog { name: it.catalog_name.clone() },
        Call::AnalyzeTable(it) => {
            Command::Analyze { table: parse_name(&it.table_name)?, columns: Vec::new() }
        }
        Call::CacheTable(it) => {
            Command::Cache { table: parse_name(&it.table_name)?, view: None, is_lazy: true }
        }
        Call::UncacheTable(it) => {
            Command::Uncache { table: parse_name(&it.table_name)?, if_exists: false }
        }
        Call::ClearCache(_) => Command::ClearCache,
        Call::RefreshByPath(it) => Command::RefreshPath { path: it.path.clone() },
        // Partitions are found from the folders on each read.
        Call::RecoverPartitions(proto::RecoverPartitions { table_name })
        | Call::RefreshTable(proto::RefreshTable { table_name }) => {
            Command::RefreshTable { table: parse_name(table_name)? }
        }
        _ => return Ok(None),
    }))
}

fn within(database: &Option<String>, table: &str) -> Result<Name> {
    match database {
        Some(database) => Ok(Name(vec![database.clone(), table.to_owned()])),
        None => Ok(parse_name(table)?),
    }
}

fn exists<T>(found: Result<T>) -> Result<Action> {
    match found {
        Err(error) if error.kind != ErrorKind::NotFound => Err(error),
        found => flag(None, found.is_ok()),
    }
}

fn flag(command: Option<Command>, value: bool) -> Result<Action> {
    Action::value(command, BooleanArray::from(vec![value]))
}
