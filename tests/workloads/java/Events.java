import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Blocks until a line comes, sleeps, grows by 64 MiB, and blocks again. */
public final class Events {
    private static final List<byte[]> KEPT = new ArrayList<>();

    private Events() { }

    public static void main(String[] words) throws IOException, InterruptedException {
        stuck();
        nap();
        grow();
        System.out.println("paused");
        System.in.read();
    }

    private static void stuck() throws IOException {
        System.out.println("paused");
        System.in.read();
    }

    private static void nap() throws InterruptedException {
        Thread.sleep(500);
    }

    private static void grow() {
        KEPT.add(new byte[64 << 20]);
    }
}
