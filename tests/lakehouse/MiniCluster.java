import java.io.File;
import java.io.FileOutputStream;
import java.nio.file.Files;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** HDFS and YARN on loopback. Writes the clients' settings to FOLDER/conf, and ends with its input. */
public class MiniCluster {
  public static void main(String[] arguments) throws Exception {
    Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    File folder = new File(arguments[0]);
    YarnConfiguration conf = new YarnConfiguration();
    conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
    // One check still runs at the start, and would refuse a disk that is nine tenths full.
    conf.set("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100");
    // Without the first, the mini cluster turns the second off.
    conf.set("yarn.minicluster.control-resource-monitoring", "true");
    conf.set("yarn.nodemanager.pmem-check-enabled", "true");
    conf.set("yarn.nodemanager.container-monitor.interval-ms", "500");
    conf.set("yarn.nodemanager.vmem-check-enabled", "false");
    conf.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "12288");
    conf.set("yarn.scheduler.minimum-allocation-mb", "256");
    conf.set("yarn.scheduler.capacity.root.queues", "default");
    conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
    conf.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
    conf.set("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "200");
    conf.set("yarn.resourcemanager.bind-host", "127.0.0.1");
    conf.set("yarn.nodemanager.bind-host", "127.0.0.1");
    MiniDFSCluster hdfs = new MiniDFSCluster.Builder(conf, new File(folder, "hdfs")).build();
    conf.set("fs.defaultFS", hdfs.getURI().toString());
    MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
    yarn.init(conf);
    yarn.start();
    yarn.waitForNodeManagersToConnect(60_000);
    // Clients lack the class that the mini cluster puts here.
    yarn.getConfig().unset("net.topology.node.switch.mapping.impl");
    File written = new File(folder, "site.xml");
    try (FileOutputStream out = new FileOutputStream(written)) {
      yarn.getConfig().writeXml(out);
    }
    Files.copy(written.toPath(), new File(folder, "conf/yarn-site.xml").toPath());
    written.renameTo(new File(folder, "conf/core-site.xml"));
    System.in.read();
    Runtime.getRuntime().halt(0);
  }
}
