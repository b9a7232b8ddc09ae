//! What a new default, generated column, identity or constraint must satisfy. Those that a table
//! already has are taken as they are.

use arrow::datatypes::{DataType, Field};
use bayou_spark::types::{StoreRules, Typed};
use bayou_types::schema::{field_metadata, is_variant, plain, type_name};
use datafusion::logical_expr::Expr;
use serde_json::Value;

use crate::job::Job;
use crate::scan::is_static;
use crate::write::inputs;
use crate::{CommandContext, Error, Result};

const EXPRESSION: &str = "delta.generationExpression";
const IDENTITY: &str = "delta.identity.start";

fn refusal(class: &'static str, field: &Field, cause: &str) -> Error {
    Error::invalid(class, format!("`{}` {cause}.", field.name()))
}

fn is_derived(field: &Field) -> bool {
    field_metadata(field).keys().any(|key| key == EXPRESSION || key == IDENTITY)
}

pub async fn check_table(job: &Job<'_>) -> Result<()> {
    for (index, field) in job.shape.declared.fields().iter().enumerate() {
        let keys = field_metadata(field);
        if let Some(text) = keys.get("CURRENT_DEFAULT").and_then(Value::as_str) {
            check_default(field, text, job.cx).await?;
        }
        if let Some(text) = keys.get(EXPRESSION).and_then(Value::as_str) {
            check_generated(field, text, job).await?;
        }
        if keys.contains_key(IDENTITY) {
            check_identity(field, job.shape.partition.contains(&index))?;
        }
    }
    for (name, text) in job.metadata.constraints() {
        constraint(&name, &text, job).await?;
    }
    Ok(())
}

async fn resolve(text: &str, job: &Job<'_>) -> Result<Typed> {
    job.cx.resolve(&job.cx.parse(text)?, &job.shape.stored_bindings()).await
}

fn is_unresolved(error: &Error) -> bool {
    error.class.starts_with("UNRESOLVED_COLUMN")
}

pub async fn check_default(field: &Field, text: &str, cx: CommandContext<'_>) -> Result<()> {
    let refuse =
        |class, cause: &str| refusal(class, field, &format!("cannot default to {text}, {cause}"));
    if is_derived(field) {
        return Err(refuse("DELTA_OPERATION_NOT_ALLOWED", "since it is generated"));
    }
    let value = match cx.resolve(&cx.parse(text)?, &[]).await {
        Err(error) if is_unresolved(&error) => {
            return Err(refuse(
                "INVALID_DEFAULT_VALUE.UNRESOLVED_EXPRESSION",
                "which reads a column",
            ));
        }
        value => value?,
    };
    if value.expr.is_volatile() {
        return Err(refuse(
            "INVALID_DEFAULT_VALUE.NON_DETERMINISTIC",
            "which is not deterministic",
        ));
    }
    if !is_static(&value.expr) {
        return Err(refuse("INVALID_DEFAULT_VALUE.SUBQUERY_EXPRESSION", "which has a subquery"));
    }
    let stored = cx.store(value, field, StoreRules::Update);
    let unfit = |_| refuse("INVALID_DEFAULT_VALUE.DATA_TYPE", "which its type cannot hold");
    stored.and_then(|value| cx.evaluate(value)).map(drop).map_err(unfit)
}

async fn check_generated(field: &Field, text: &str, job: &Job<'_>) -> Result<()> {
    let bad_input = || {
        let cause = "must be generated from columns of the table that are not generated themselves";
        refusal("DELTA_INVALID_GENERATED_COLUMN_REFERENCES", field, cause)
    };
    if is_variant(field.data_type()) {
        let class = "DELTA_UNSUPPORTED_DATA_TYPE_IN_GENERATED_COLUMN";
        return Err(refusal(class, field, "is a variant, which cannot be generated"));
    }
    let value = resolve(text, job)
        .await
        .map_err(|error| if is_unresolved(&error) { bad_input() } else { error })?;
    if !is_static(&value.expr) {
        let class = "DELTA_NON_DETERMINISTIC_EXPRESSION_IN_GENERATED_COLUMN";
        return Err(refusal(class, field, "must be generated from its own row alone"));
    }
    if inputs(&value.expr).into_iter().any(|input| is_derived(job.shape.declared.field(input))) {
        return Err(bad_input());
    }
    if value.data_type != plain(field.data_type()) {
        let (declared, given) = (type_name(field.data_type()), type_name(&value.data_type));
        let cause = format!("is {declared}, but {text} is {given}. Add a CAST");
        return Err(refusal("DELTA_GENERATED_COLUMNS_EXPR_TYPE_MISMATCH", field, &cause));
    }
    Ok(())
}

fn check_identity(field: &Field, is_partition: bool) -> Result<()> {
    if *field.data_type() != DataType::Int64 {
        let class = "DELTA_IDENTITY_COLUMNS_UNSUPPORTED_DATA_TYPE";
        return Err(refusal(class, field, "must be a BIGINT to be an identity column"));
    }
    if is_partition {
        let class = "DELTA_IDENTITY_COLUMNS_PARTITION_NOT_SUPPORTED";
        return Err(refusal(class, field, "cannot be both an identity and a partition column"));
    }
    Ok(())
}

/// The condition of a new CHECK constraint.
pub async fn constraint(name: &str, text: &str, job: &Job<'_>) -> Result<Expr> {
    let Typed { expr, data_type, .. } = resolve(text, job).await?;
    let (class, cause) = if data_type != DataType::Boolean {
        ("DELTA_NON_BOOLEAN_CHECK_CONSTRAINT", "must be a boolean")
    } else if expr.is_volatile() {
        ("DELTA_NON_DETERMINISTIC_EXPRESSION_IN_CHECK_CONSTRAINT", "must be deterministic")
    } else if !is_static(&expr) {
        ("DELTA_UNSUPPORTED_EXPRESSION_CHECK_CONSTRAINT", "cannot have a subquery")
    } else {
        return Ok(expr);
    };
    Err(Error::invalid(class, format!("The constraint `{name}` ({text}) {cause}.")))
}
