import java.sql.DriverManager;
import java.sql.ResultSet;

/** Runs each argument after the first, which is a JDBC URL, and prints the rows. */
public class Query {
  public static void main(String[] arguments) throws Exception {
    try (var connection = DriverManager.getConnection(arguments[0])) {
      for (int at = 1; at < arguments.length; at++) {
        try (var statement = connection.createStatement()) {
          if (statement.execute(arguments[at])) print(statement.getResultSet());
        }
      }
      try (var tables = connection.getMetaData().getTables(null, "default", "%", null)) {
        while (tables.next()) System.out.println(tables.getString("TABLE_NAME"));
      }
    }
  }

  static void print(ResultSet rows) throws Exception {
    while (rows.next()) {
      for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
        System.out.print(rows.getObject(column) + "|");
      }
      System.out.println();
    }
  }
}
