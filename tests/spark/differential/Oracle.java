import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.spark.SparkThrowable;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.plans.logical.*;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.types.*;
import scala.Option;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Reads a line of JSON for each query of one column, and writes a line with Spark's answer.
 *
 * <p>A projection is interpreted here, a row at a time. That costs a few milliseconds where a job
 * costs a hundred, and gives each row its own value or error.
 */
public class Oracle {
  public static void main(String[] args) throws Exception {
    String rules = "org.apache.spark.sql.catalyst.optimizer.";
    SparkSession spark = SparkSession.builder().master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.log.level", "OFF")
        .config("spark.sql.timeType.enabled", "true")
        .config("spark.sql.adaptive.enabled", "false")
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.sql.codegen.wholeStage", "false")
        .config("spark.sql.codegen.factoryMode", "NO_CODEGEN")
        .config("spark.sql.optimizer.excludedRules", rules + "ConvertToLocalRelation")
        .getOrCreate();
    ObjectMapper json = new ObjectMapper();
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      JsonNode asked = json.readTree(line);
      asked.get("settings").properties()
          .forEach(entry -> spark.conf().set(entry.getKey(), entry.getValue().asText()));
      out.println(json.writeValueAsString(answer(spark, asked.get("sql").asText())));
    }
    spark.stop();
  }

  static Map<String, Object> answer(SparkSession spark, String sql) {
    try {
      QueryExecution query = spark.sql(sql).queryExecution();
      StructField column = query.analyzed().schema().fields()[0];
      String zone = spark.conf().get("spark.sql.session.timeZone");
      List<Object> cells = new ArrayList<>();
      List<Object> rows = interpreted(query.optimizedPlan());
      if (rows == null) rows = Arrays.asList((Object[]) query.executedPlan().executeCollect());
      for (Object row : rows) {
        cells.add(row instanceof Throwable e ? failure(e) : text((InternalRow) row, column, zone));
      }
      return Map.of("name", column.name(), "type", column.dataType().catalogString(), "rows", cells);
    } catch (Throwable error) {
      return failure(error);
    }
  }

  /** Each row or its error, or null if the plan is more than projections. */
  static List<Object> interpreted(LogicalPlan plan) {
    if (plan instanceof OneRowRelation) return new ArrayList<>(List.of(InternalRow.empty()));
    if (plan instanceof LocalRelation local) {
      return new ArrayList<>(CollectionConverters.asJava(local.data()));
    }
    if (!(plan instanceof Project project)) return null;
    List<Object> rows = interpreted(project.child());
    if (rows == null) return null;
    InterpretedProjection projection = null;
    for (int at = 0; at < rows.size(); at++) {
      if (!(rows.get(at) instanceof InternalRow input)) continue;
      try {
        if (projection == null) projection = fresh(project);
        rows.set(at, projection.apply(input).copy());
      } catch (Throwable error) {
        rows.set(at, error);
        // An expression that fails may keep a part of its value, as a map's builder does.
        projection = null;
      }
    }
    return rows;
  }

  static InterpretedProjection fresh(Project project) {
    List<Expression> items = new ArrayList<>();
    for (var item : CollectionConverters.asJava(project.projectList())) {
      items.add(((Expression) item).clone());
    }
    var copies = CollectionConverters.asScala(items).toList();
    var projection = new InterpretedProjection(copies, project.child().output());
    projection.initialize(0);
    return projection;
  }

  static Object text(InternalRow row, StructField column, String zone) {
    if (row.isNullAt(0)) return null;
    Object value = row.get(0, column.dataType());
    if (value instanceof byte[] bytes) return HexFormat.of().withUpperCase().formatHex(bytes);
    try {
      var literal = new Literal(value, column.dataType());
      Object text = new Cast(literal, DataTypes.StringType, Option.apply(zone)).eval(null);
      return Objects.toString(text, null);
    } catch (Throwable error) {
      return failure(error);
    }
  }

  static Map<String, Object> failure(Throwable error) {
    String name = error instanceof SparkThrowable known ? known.getCondition() : null;
    return Map.of("error", name == null ? "" : name);
  }
}
