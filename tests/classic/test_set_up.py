"""What scripts do before and around their queries."""

import os

import pyspark
import pytest
from pyspark import SparkFiles
from pyspark.sql import SQLContext
from pyspark.sql import functions as F
from pyspark.testing import assertDataFrameEqual


def test_a_new_session_shares_tables_and_frames_but_not_views(spark, values):
    spark.range(1).createOrReplaceTempView("mine")
    spark.conf.set("job.day", "1")
    other = spark.newSession()
    assert not other.catalog.tableExists("mine")
    assert (other.conf.get("job.day", None), other.conf.get("spark.app.name")) == (None, "tests")
    assert values(other.range(2).join(spark.table("mine"), "id")) == [0]
    assert other.sparkContext is spark.sparkContext


def test_settings(spark, sc):
    assert sc._conf.get("spark.master") == sc.master == "local[2]"
    assert spark.conf.get("spark.sql.files.maxPartitionBytes") == "134217728b"
    assert spark.conf.get("spark.app.id") == sc.applicationId
    sc._jsc.hadoopConfiguration().set("fs.s3a.path.style.access", "true")
    assert spark._jsc.hadoopConfiguration().get("fs.s3a.path.style.access") == "true"


def test_files_and_modules_reach_functions(spark, sc, tmp_path):
    (tmp_path / "rate.txt").write_text("3")
    (tmp_path / "rates.py").write_text(
        "from pyspark import SparkContext, SparkFiles\n"
        "def rate(): return int(open(SparkFiles.get('rate.txt')).read())"
    )
    sc.addFile(str(tmp_path / "rate.txt"))
    sc.addPyFile(str(tmp_path / "rates.py"))
    import rates

    assert spark.range(1).select(F.udf(rates.rate, "int")()).first()[0] == rates.rate() == 3
    assert spark.read.text("file://" + SparkFiles.get("rate.txt")).first()[0] == "3"


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_old_way_to_ask_for_a_table(spark):
    spark.sql("CREATE TABLE asked_for (n INT) USING delta")
    catalog = spark._jsparkSession.catalog()
    assert catalog.tableExists("default", "asked_for")
    assert catalog.tableExists("asked_for")
    assert not catalog.tableExists("default", "other")


def test_the_old_context(sc):
    context = SQLContext(sc)
    context.registerDataFrameAsTable(context.createDataFrame([(1,)], ["n"]), "old")
    assert context.sql("SELECT n FROM old").first() == (1,)
    assert "old" in context.tableNames()


@pytest.mark.bayou_only
def test_a_logger_heeds_its_level(spark, sc, capsys):
    logger = spark._jvm.org.apache.log4j.LogManager.getLogger("job")
    logger.info("hidden")
    sc.setLogLevel("INFO")
    logger.info("shown")
    sc.setLogLevel("WARN")
    assert capsys.readouterr().err.endswith(" INFO job: shown\n")


def test_the_testing_helpers(spark):
    assertDataFrameEqual(spark.range(2), spark.createDataFrame([(1,), (0,)], "id LONG"))
    with pytest.raises(AssertionError, match="DIFFERENT_ROWS"):
        assertDataFrameEqual(spark.range(2), spark.range(3))


NULLS = {
    "id + 1": "!",
    "id / 2": "?",
    "cast(text AS INT)": "?",
    "cast(id AS STRING)": "!",
    "concat_ws('-', maybe, text)": "!",
    "coalesce(maybe, 'x')": "!",
    "CASE WHEN id > 0 THEN 'a' END": "?",
    "split(maybe, ',')": "[!]?",
    "array(id, NULL)": "[?]!",
    "transform(array(id), n -> n + 1)": "[!]!",
    "struct(id, maybe)": "(!?)!",
    "map(text, array(id))": "{[!]!}!",
    "explode(split(maybe, ','))": "!",
    "collect_list(struct(id)) OVER ()": "[(!)!]!",
    "year(text)": "?",
}


def marks(kind, nullable):
    inner = ""
    if hasattr(kind, "elementType"):
        inner = f"[{marks(kind.elementType, kind.containsNull)}]"
    elif hasattr(kind, "valueType"):
        inner = f"{{{marks(kind.valueType, kind.valueContainsNull)}}}"
    elif hasattr(kind, "fields"):
        inner = f"({''.join(marks(it.dataType, it.nullable) for it in kind)})"
    return inner + "!?"[nullable]


def test_a_schema_says_where_null_can_be(spark):
    frame = spark.range(1).selectExpr("id", "'1' AS text", "nullif('a', 'b') AS maybe")
    fields = {text: frame.selectExpr(text).schema[0] for text in NULLS}
    assert {text: marks(it.dataType, it.nullable) for text, it in fields.items()} == NULLS


def test_the_client_is_the_one_that_was_asked_for():
    assert pyspark.__version__.startswith(os.environ.get("CLIENT", "4."))
