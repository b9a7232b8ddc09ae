//! The functions that the engine itself puts into plans.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray, make_array};
use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::compiled::{Compiled, lost};
use crate::function::{self, Batch, Function, shielded};
use crate::paced::in_slices;

#[derive(Clone)]
pub struct Builtin {
    name: String,
    pub task: Task,
    pub returns: DataType,
    /// Those of a program.
    pub steps: Vec<Arc<Compiled>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Task {
    Program(Program),
    /// The same, with NULL for a row on which it fails.
    LenientProgram(Program),
    /// The field at a position of a struct that is never NULL.
    Member(usize),
    /// The same buffers as another type: a map as a list of its entries, or back.
    Retype,
}

/// Runs steps in turn. Its arguments fill the first slots, and each step the next.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Program {
    /// No other program has it.
    pub(crate) name: String,
    /// The slots that each step reads.
    pub(crate) reads: Vec<Vec<usize>>,
    /// The slots of the struct that it gives. Without them it gives the last slot.
    pub(crate) fields: Option<Vec<usize>>,
    pub(crate) is_volatile: bool,
    /// If it runs in slices, the bytes that each row is known to take.
    pub(crate) paced: Option<usize>,
}

impl Task {
    pub fn call(self, value: Expr, returns: DataType) -> Expr {
        function::call(Builtin::new(self, returns, Vec::new()), vec![value])
    }
}

impl Builtin {
    pub fn new(task: Task, returns: DataType, steps: Vec<Arc<Compiled>>) -> Self {
        // DataFusion names a column after its call, so calls that differ need names that differ.
        let name = match &task {
            Task::Program(program) => program.name.clone(),
            Task::LenientProgram(program) => format!("try_{}", program.name),
            Task::Member(at) => format!("step_{at}"),
            Task::Retype => "retype".to_owned(),
        };
        Self { name, task, returns, steps }
    }

    fn run_steps(&self, program: &Program, batch: &Batch) -> Result<ArrayRef> {
        match program.paced {
            Some(width) => in_slices(batch, width, |slice| self.run_at_once(program, slice)),
            None => self.run_at_once(program, batch),
        }
    }

    fn run_at_once(&self, program: &Program, batch: &Batch) -> Result<ArrayRef> {
        let pick = |values: &[ArrayRef], slots: &[usize]| -> Result<Vec<ArrayRef>> {
            slots.iter().map(|slot| values.get(*slot).cloned().ok_or_else(lost)).collect()
        };
        let mut values = batch.expanded()?;
        for (reads, step) in program.reads.iter().zip(&self.steps) {
            values.push(step.run(pick(&values, reads)?, batch.rows)?);
        }
        let (Some(slots), DataType::Struct(fields)) = (&program.fields, &self.returns) else {
            return values.pop().ok_or_else(lost);
        };
        let (fields, columns) = (fields.clone(), pick(&values, slots)?);
        Ok(Arc::new(StructArray::try_new_with_length(fields, columns, None, batch.rows)?))
    }
}

impl Function for Builtin {
    fn name(&self) -> &str {
        &self.name
    }

    fn returns(&self) -> &DataType {
        &self.returns
    }

    fn is_volatile(&self) -> bool {
        matches!(&self.task, Task::Program(it) | Task::LenientProgram(it) if it.is_volatile)
    }

    fn can_fail(&self) -> bool {
        matches!(self.task, Task::Program(_))
    }

    fn lenient(self: Arc<Self>) -> Arc<dyn Function> {
        let Task::Program(program) = self.task.clone() else { return self };
        Arc::new(Self::new(Task::LenientProgram(program), self.returns.clone(), self.steps.clone()))
    }

    fn run(&self, batch: &Batch, guard: Option<&BooleanArray>) -> Result<ArrayRef> {
        let first = || batch.columns.first().ok_or_else(lost);
        match &self.task {
            Task::Program(program) => {
                shielded(&|rows| self.run_steps(program, rows), batch, &self.returns, guard)
            }
            Task::LenientProgram(program) => {
                let none = BooleanArray::new_null(batch.rows);
                shielded(&|rows| self.run_steps(program, rows), batch, &self.returns, Some(&none))
            }
            Task::Member(at) => {
                let fields = first()?.as_struct_opt().map(StructArray::columns);
                fields.and_then(|fields| fields.get(*at)).cloned().ok_or_else(lost)
            }
            Task::Retype => {
                let data = first()?.to_data().into_builder().data_type(self.returns.clone());
                Ok(make_array(data.build()?))
            }
        }
    }
}

impl PartialEq for Builtin {
    fn eq(&self, other: &Self) -> bool {
        (&self.task, &self.returns) == (&other.task, &other.returns)
    }
}

impl Eq for Builtin {}

impl Hash for Builtin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.task.hash(state);
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
