import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IMetaStoreClient;
import org.apache.hadoop.hive.metastore.api.CreateTableRequest;
import org.apache.hadoop.hive.metastore.api.GetTableRequest;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.hadoop.hive.ql.DriverFactory;
import org.apache.hadoop.hive.ql.IDriver;
import org.apache.hadoop.hive.ql.metadata.Hive;
import org.apache.hadoop.hive.ql.session.SessionState;

/** A NameNode, a DataNode, a Metastore, and Hive itself, which runs each statement POSTed to it. */
public final class Warehouse {
  private static HiveConf hive;

  private Warehouse() {}

  private interface Action {
    void run(String request, List<String> lines) throws Exception;
  }

  /** Lets Hive record an s3a:// location. It never reads or writes there. */
  public static final class NamedBucket extends RawLocalFileSystem {
    private URI bucket;

    @Override
    public void initialize(URI uri, Configuration configuration) throws IOException {
      super.initialize(uri, configuration);
      bucket = uri.resolve("/");
    }

    @Override
    public URI getUri() {
      return bucket == null ? super.getUri() : bucket;
    }
  }

  /** Takes the ports of the NameNode, WebHDFS, the Metastore and the statements. */
  public static void main(String[] ports) throws Exception {
    new Thread(() -> serveMetastore(ports[2])).start();
    new MiniDFSCluster.Builder(new Configuration())
        .nameNodePort(Integer.parseInt(ports[0]))
        .nameNodeHttpPort(Integer.parseInt(ports[1]))
        .build()
        .waitActive();
    HttpServer server =
        HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(ports[3])), 0);
    server.createContext("/", exchange -> answer(exchange, Warehouse::run));
    server.createContext("/acid", exchange -> answer(exchange, Warehouse::copyAsAcid));
    server.start();
  }

  private static void serveMetastore(String port) {
    try {
      HiveMetaStore.main(new String[] {"-p", port});
    } catch (Throwable error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private static void answer(HttpExchange exchange, Action action) throws IOException {
    int status = 200;
    List<String> lines = new ArrayList<>();
    try {
      action.run(new String(exchange.getRequestBody().readAllBytes(), UTF_8), lines);
    } catch (Throwable error) {
      error.printStackTrace();
      status = 500;
      lines = List.of(error.toString());
    }
    exchange.sendResponseHeaders(status, 0);
    exchange.getResponseBody().write(String.join("\n", lines).getBytes(UTF_8));
    exchange.close();
  }

  private static void run(String statement, List<String> lines) throws Exception {
    if (hive == null) {
      hive = new HiveConf();
      SessionState.start(hive);
    }
    try (IDriver driver = DriverFactory.newDriver(hive)) {
      driver.run(statement);
      for (List<String> page = new ArrayList<>(); driver.getResults(page); page.clear()) {
        lines.addAll(page);
      }
    }
  }

  /** Through the Metastore's client, since HiveQL would need the transaction manager's tables. */
  private static void copyAsAcid(String name, List<String> lines) throws Exception {
    IMetaStoreClient metastore = Hive.get(hive).getMSC();
    String database = SessionState.get().getCurrentDatabase();
    Table table = metastore.getTable(new GetTableRequest(database, name));
    table.setTableName(name + "_acid");
    table.setTableType("MANAGED_TABLE");
    table.setParameters(new HashMap<>(Map.of("transactional", "true")));
    table.unsetId();
    table.getSd().unsetLocation();
    CreateTableRequest request = new CreateTableRequest(table);
    request.setProcessorCapabilities(List.of("HIVEFULLACIDWRITE"));
    metastore.createTable(request);
  }
}
