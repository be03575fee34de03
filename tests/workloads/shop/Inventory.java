import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/** The inventory, from a pool of threads. */
public final class Inventory {
    private static final Stock STOCK = new Stock();
    private static final Warehouse NORTH = new Warehouse();
    private static final Warehouse SOUTH = new Warehouse();
    private static final AtomicInteger TRANSFERS = new AtomicInteger();
    /** A deadlock takes two threads and 24 behind them, and leaves the rest of the pool to other routes. */
    private static final Semaphore TRANSFER_SLOTS = new Semaphore(26);
    private static final List<StockCount> HISTORY = new ArrayList<>();

    private Inventory() {
    }

    private static final class Stock {
        private int items;

        synchronized int count() {
            return items;
        }

        synchronized int restock() throws IOException {
            auditWithLedger();
            return ++items;
        }
    }

    private static final class Warehouse {
        private int items;

        synchronized void sendTo(Warehouse other, long packingMillis) throws InterruptedException {
            items--;
            Thread.sleep(packingMillis);
            other.receive();
        }

        synchronized void receive() {
            items++;
        }
    }

    /** At 5 counts a second, these come to 1 MB a minute. */
    private static final class StockCount {
        private final byte[] shelves = new byte[3300];
    }

    private static boolean isOn(String incident) {
        return Files.exists(Path.of("switches", incident));
    }

    private static void auditWithLedger() throws IOException {
        try (InputStream answer = URI.create("http://127.0.0.1:8007/audit").toURL().openStream()) {
            answer.readAllBytes();
        }
    }

    /** This is the churn: it allocates 1 MB, and nothing keeps it. */
    private static byte[][] listShelves() {
        return new byte[256][4096];
    }

    private static int rememberCount() {
        synchronized (HISTORY) {
            if (isOn("java-leak")) {
                HISTORY.add(new StockCount());
            }
            return HISTORY.size();
        }
    }

    private static String count() {
        return "{\"items\":" + STOCK.count() + ",\"shelves\":" + listShelves().length
            + ",\"remembered\":" + rememberCount() + "}";
    }

    private static String restock() throws IOException {
        return "{\"items\":" + STOCK.restock() + "}";
    }

    private static String transfer() throws InterruptedException {
        if (!TRANSFER_SLOTS.tryAcquire()) {
            throw new IllegalStateException("too many transfers");
        }
        try {
            int number = TRANSFERS.incrementAndGet();
            // Packing outlasts the time between two requests, so two that go opposite ways meet.
            long packingMillis = isOn("deadlock") ? 1000 : 0;
            if (packingMillis > 0 && number % 2 == 0) {
                SOUTH.sendTo(NORTH, packingMillis);
            } else {
                NORTH.sendTo(SOUTH, packingMillis);
            }
            return "{\"transfer\":" + number + "}";
        } finally {
            TRANSFER_SLOTS.release();
        }
    }

    /** This thread waits more than any other, and holds nobody up. */
    private static void pollSuppliers() {
        while (true) {
            LockSupport.parkNanos(500_000_000);
        }
    }

    private static void route(HttpServer server, String path, Callable<String> handler) {
        server.createContext(path, exchange -> {
            int status = 200;
            String text;
            try {
                text = handler.call();
            } catch (Exception error) {
                status = 503;
                text = error.toString();
            }
            try (exchange) {
                byte[] body = text.getBytes(StandardCharsets.UTF_8);
                exchange.sendResponseHeaders(status, body.length);
                exchange.getResponseBody().write(body);
            }
        });
    }

    public static void main(String[] arguments) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 0);
        route(server, "/count", Inventory::count);
        route(server, "/restock", Inventory::restock);
        route(server, "/transfer", Inventory::transfer);
        server.setExecutor(Executors.newFixedThreadPool(40));
        server.start();
        new Thread(Inventory::pollSuppliers, "supplier-poller").start();
    }
}
