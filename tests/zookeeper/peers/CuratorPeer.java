import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.retry.RetryOneTime;

/**
 * Usage: CuratorPeer HOSTS PATH lock|revocable|write|read FILE. Holds the lock until FILE exists.
 */
public final class CuratorPeer {
  static InterProcessLock lockOfKind(CuratorFramework client, String path, String kind) {
    switch (kind) {
      case "lock":
        return new InterProcessMutex(client, path);
      case "revocable":
        InterProcessMutex mutex = new InterProcessMutex(client, path);
        mutex.makeRevocable(lock -> System.out.println("asked to let go"));
        return mutex;
      case "write":
        return new InterProcessReadWriteLock(client, path).writeLock();
      case "read":
        return new InterProcessReadWriteLock(client, path).readLock();
      default:
        throw new IllegalArgumentException(kind);
    }
  }

  public static void main(String[] args) throws Exception {
    try (CuratorFramework client =
             CuratorFrameworkFactory.newClient(args[0], new RetryOneTime(100))) {
      client.start();
      InterProcessLock lock = lockOfKind(client, args[1], args[2]);
      lock.acquire();
      System.out.println("holding");
      while (!Files.exists(Path.of(args[3]))) {
        Thread.sleep(5);
      }
      lock.release();
    }
  }
}
