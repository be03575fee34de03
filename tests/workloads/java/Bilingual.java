import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;

/**
 * Bilingual LIBRARY MILLISECONDS STORY...
 *
 * <p>Acts out each story under that thread name, with the functions of guest.py. LIBRARY is python_bridge.c.
 * jvm_host.py uses the public methods from the other side.
 */
public final class Bilingual {
    private static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    private static final Path THREAD_NAME = Paths.get("/proc/thread-self/comm");
    private static int sum;

    private Bilingual() { }

    static native void python(String function, int milliseconds);

    static int spin(int rounds) {
        int state = rounds;
        for (int i = 0; i < rounds; i++) {
            state = state * 31 + (i ^ state >> 3);
        }
        return state;
    }

    public static void hot(int milliseconds) {
        long end = CLOCK.getCurrentThreadCpuTime() + milliseconds * 1000000L;
        while (CLOCK.getCurrentThreadCpuTime() < end) {
            sum += spin(100000);
        }
    }

    public static void relay(Runnable work) {
        work.run();
    }

    public static void stuck(int unused) throws IOException {
        System.out.println("paused");
        sum += System.in.read();
    }

    static void timed(String story, String function, int milliseconds) throws IOException {
        Files.write(THREAD_NAME, story.getBytes(StandardCharsets.UTF_8));
        long start = CLOCK.getCurrentThreadCpuTime();
        if (function.equals("java")) {
            hot(milliseconds);
        } else {
            python(function, milliseconds);
        }
        long burned = CLOCK.getCurrentThreadCpuTime() - start;
        Files.write(THREAD_NAME, "between".getBytes(StandardCharsets.UTF_8));
        Path pid = Files.readSymbolicLink(Paths.get("/proc/self"));
        System.out.println("burned " + burned + " ns as pid " + pid + ", ns_pid " + pid + ", thread " + story);
    }

    /** A story is NAME=FUNCTION, where the function `java` stays out of Python. */
    public static void main(String[] words) throws IOException {
        System.load(words[0]);
        for (int i = 2; i < words.length; i++) {
            String[] story = words[i].split("=");
            timed(story[0], story[1], Integer.parseInt(words[1]));
        }
    }
}
