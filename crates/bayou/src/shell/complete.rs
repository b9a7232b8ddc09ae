//! The words that can finish the one before the cursor. The text is unfinished and does not parse,
//! so only the word before it, and the names after `FROM` and the like, are looked at.

use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use bayou_session::{Session, function_names, parse_name};
use bayou_types::{Name, quote_if_needed};
use futures::TryStreamExt;

/// Slow storage must not freeze the prompt.
const PATIENCE: Duration = Duration::from_secs(3);
/// Before the text names a table, the columns of this many are offered.
const GUESSED_TABLES: usize = 20;

const BEFORE_TABLE: &str =
    "FROM JOIN INTO UPDATE TABLE USING OPTIMIZE VACUUM DESCRIBE DESC HISTORY DETAIL RESTORE CLONE";

const KEYWORDS: &str = "\
    ADD ALL ALTER ALWAYS ANALYZE AND ANTI APPLY AS ASC BETWEEN BIGINT BINARY BOOLEAN BY CASCADE CASE \
    CAST CHECK CLONE CLUSTER COLUMN COLUMNS COMMENT CONSTRAINT CONVERT CREATE CROSS CUBE DATABASE \
    DATABASES DATE DECIMAL DEFAULT DELETE DELTA DESC DESCRIBE DETAIL DISTINCT DOUBLE DROP DRY ELSE \
    END EVOLUTION EXCEPT EXISTS EXPLAIN EXTENDED FALSE FEATURE FILTER FIRST FLOAT FROM FULL GENERATE \
    GENERATED GROUP HAVING HISTORY HOURS IDENTITY IF ILIKE IN INNER INSERT INT INTERSECT INTERVAL \
    INTO IS JOIN LAST LATERAL LEFT LIKE LIMIT LOCATION MATCHED MERGE NOT NULL NULLS OF OFFSET ON \
    OPTIMIZE OPTIONS OR ORDER OUTER OVER OVERWRITE PARTITION PARTITIONED PARTITIONS PIVOT PURGE \
    RENAME REORG REPLACE RESET RESTORE RETAIN RIGHT RLIKE ROLLUP ROWS RUN SCHEMA SELECT SEMI SET \
    SHALLOW SHOW SOURCE STRING STRUCT TABLE TABLES TARGET TBLPROPERTIES TEMPORARY THEN TIMESTAMP TO \
    TRUE TRUNCATE UNION UNPIVOT UNSET UPDATE USE USING VACUUM VALUES VARIANT VERSION VIEW VIEWS WHEN \
    WHERE WINDOW WITH ZORDER";

/// Where the word starts, and what may replace it.
pub async fn at(session: &Session, text: &str, cursor: usize) -> (usize, Vec<String>) {
    let before = text.get(..cursor).unwrap_or(text);
    let head = before.trim_end_matches(is_word);
    let word = before.get(head.len()..).unwrap_or("");
    // The last word is either what qualifies this one, or what comes before it.
    let last = words(head).pop().unwrap_or("");
    let wants_table = is_before_table(last);
    let names = async {
        match last.strip_suffix('.').filter(|_| head.ends_with('.')) {
            Some(qualifier) => members(session, text, qualifier).await,
            None if wants_table => catalog(session).await,
            None => [columns_in(session, text).await, catalog(session).await].concat(),
        }
    };
    let names = tokio::time::timeout(PATIENCE, names).await.unwrap_or_default();
    let starts = |known: &&str| known.to_lowercase().starts_with(&word.to_lowercase());
    // A name is the user's text, and one with a control character must not reach the terminal.
    let names = names.iter().map(String::as_str).filter(|name| !name.contains(char::is_control));
    let mut found: Vec<_> = names.filter(starts).map(quote_if_needed).collect();
    if !head.ends_with('.') && (!wants_table || found.is_empty()) {
        let is_lower = word.contains(char::is_lowercase);
        let cased =
            |known: &str| if is_lower { known.to_lowercase() } else { known.to_uppercase() };
        let functions =
            function_names().into_iter().filter(|it| it.starts_with(char::is_alphabetic));
        let known = KEYWORDS.split_whitespace().chain(functions);
        found.extend(known.filter(|known| starts(known)).map(cased));
    }
    found.sort();
    found.dedup();
    (head.len(), found)
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn is_before_table(word: &str) -> bool {
    BEFORE_TABLE.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

/// Keywords and dotted names.
fn words(text: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let is_gap = |character: char| {
        is_quoted ^= character == '`';
        !(is_quoted || is_word(character) || matches!(character, '.' | '`'))
    };
    text.split(is_gap).filter(|word| !word.is_empty()).collect()
}

/// Each table that the text names, with the word that may be its alias.
fn tables_in(text: &str) -> Vec<(Name, &str)> {
    let words = words(text);
    let table = |at: usize| {
        let name = parse_name(words.get(at + 1)?).ok()?;
        let alias = words.iter().skip(at + 2).find(|word| !word.eq_ignore_ascii_case("AS"));
        Some((name, alias.copied().unwrap_or("")))
    };
    (0..words.len()).filter(|&at| is_before_table(words[at])).filter_map(table).collect()
}

/// The columns of a table or its alias, or else the tables of a database.
async fn members(session: &Session, text: &str, qualifier: &str) -> Vec<String> {
    let Ok(name) = parse_name(qualifier) else { return Vec::new() };
    let is_meant = |(table, alias): &(Name, &str)| {
        alias.eq_ignore_ascii_case(qualifier) || table.last().eq_ignore_ascii_case(name.last())
    };
    let table = tables_in(text).into_iter().find(is_meant).map_or(name.clone(), |(table, _)| table);
    match columns(session, &table).await {
        none if none.is_empty() => {
            listed(session, &format!("SHOW TABLES IN {}", name.quoted()), 1).await
        }
        columns => columns,
    }
}

async fn columns_in(session: &Session, text: &str) -> Vec<String> {
    let mut tables: Vec<_> = tables_in(text).into_iter().map(|(table, _)| table).collect();
    if tables.is_empty() {
        let all = listed(session, "SHOW TABLES", 1).await;
        tables.extend(all.into_iter().take(GUESSED_TABLES).map(Name::simple));
    }
    futures::future::join_all(tables.iter().map(|table| columns(session, table))).await.concat()
}

async fn columns(session: &Session, table: &Name) -> Vec<String> {
    session.columns(table).await.into_iter().flatten().map(|column| column.name).collect()
}

async fn catalog(session: &Session) -> Vec<String> {
    [listed(session, "SHOW TABLES", 1).await, listed(session, "SHOW DATABASES", 0).await].concat()
}

/// One column of a statement's result. A failure only means that there is nothing to offer.
async fn listed(session: &Session, statement: &str, column: usize) -> Vec<String> {
    let rows = async { session.sql(statement).await?.try_collect::<Vec<RecordBatch>>().await };
    let batches = rows.await.unwrap_or_default();
    let columns =
        batches.iter().filter_map(|batch| batch.columns().get(column)?.as_string_opt::<i32>());
    columns.flatten().flatten().map(str::to_owned).collect()
}
