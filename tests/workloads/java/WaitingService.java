import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/**
 * WaitingService peer | lock PORT | ask PORT | deadlock
 *
 * <p>A service with an idle pool and a timer, whose workers are held up by a monitor or by a slow
 * peer. The peer prints its port.
 */
public final class WaitingService {
    private WaitingService() { }

    public static void main(String[] words) throws Exception {
        if (words[0].equals("peer")) {
            ServerSocket server = new ServerSocket(0, 0, InetAddress.getLoopbackAddress());
            start(4, () -> answer(server.accept()));
            System.out.println(server.getLocalPort());
        } else if (words[0].equals("deadlock")) {
            Object stock = new Object();
            Object ledger = new Object();
            start(1, () -> transfer(stock, ledger));
            start(1, () -> transfer(ledger, stock));
            Thread.sleep(300);
            start(6, () -> audit(stock));
        } else {
            ((ThreadPoolExecutor) Executors.newFixedThreadPool(16)).prestartAllCoreThreads();
            Executors.newScheduledThreadPool(1).scheduleAtFixedRate(Thread::yield, 0, 200, TimeUnit.MILLISECONDS);
            int port = Integer.parseInt(words[1]);
            if (words[0].equals("lock")) {
                start(4, () -> reserveStock(port));
            } else {
                start(2, () -> fetchPrice(port));
            }
        }
        Thread.sleep(500);
        System.out.println("paused");
        System.exit(System.in.read() < 0 ? 0 : 1);
    }

    private static void start(int threads, Callable<Integer> work) {
        for (int thread = 0; thread < threads; thread++) {
            Executors.newSingleThreadExecutor().submit(() -> {
                while (true) {
                    work.call();
                }
            });
        }
    }

    private static synchronized int reserveStock(int port) throws IOException {
        return fetchPrice(port);
    }

    private static int transfer(Object from, Object to) throws InterruptedException {
        synchronized (from) {
            Thread.sleep(200);
            synchronized (to) {
                return 0;
            }
        }
    }

    private static int audit(Object account) {
        synchronized (account) {
            return 0;
        }
    }

    private static int fetchPrice(int port) throws IOException {
        try (Socket peer = new Socket(InetAddress.getLoopbackAddress(), port)) {
            return peer.getInputStream().read();
        }
    }

    private static int answer(Socket client) throws IOException, InterruptedException {
        Thread.sleep(50);
        client.close();
        return 0;
    }
}
