import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.MessageDigest;
import java.util.function.IntUnaryOperator;

/**
 * Stories LIBRARY MILLISECONDS STORY...
 *
 * <p>Acts out each story in a thread of that name, and reports its CPU time. It is Java 8.
 */
public final class Stories {
    private static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    private static final int DEPTH = 1100;
    private static final byte[] BYTES = new byte[1 << 16];
    private static final IntUnaryOperator[] OPERATORS = {
        it -> it + 1, it -> it * 3, it -> it ^ 5, it -> it - 7
    };
    private static volatile Object kept;
    private static int sum;

    private Stories() { }

    /** A short piece of work, which is repeated until the story's time is up. */
    interface Story {
        void act() throws Exception;
    }

    static native int down(int rounds);

    static native void corruptTables();

    static native void quit();

    static int hot(int rounds) {
        int state = rounds;
        for (int i = 0; i < rounds; i++) {
            state = state * 31 + (i ^ state >> 3); // in hot
        }
        return state;
    }

    static int total() {
        return hot(5000) + 1; // from total
    }

    static int checkout() {
        return total() + 1; // from checkout
    }

    static void compiled() {
        for (int i = 0; i < 2000; i++) {
            sum += checkout();
        }
    }

    static void interpreted() {
        for (int i = 0; i < 50000; i++) {
            sum += slowLeaf(i) + slowLeaf(sum) + slowLeaf(-i); // from interpreted
        }
    }

    static int slowLeaf(int seed) {
        int state = seed;
        for (int i = 0; i < 40; i++) {
            state = state * 31 + i; // in slowLeaf
        }
        return state;
    }

    static int slowMiddle() {
        return tiny(sum) + tiny(1);
    }

    static int tiny(int value) {
        return value + 1;
    }

    /** Nearly all its time is in prologues, epilogues, adapters and stubs. */
    static void calls() {
        for (int i = 0; i < 200000; i++) {
            sum += slowMiddle() + OPERATORS[i & 3].applyAsInt(i) + tiny(i);
        }
    }

    static int up(int rounds) {
        return hot(rounds);
    }

    static void jni() {
        sum += down(3000000);
    }

    public static void reflected() {
        sum += hot(3000000);
    }

    static void reflection() throws Exception {
        Stories.class.getMethod("reflected").invoke(null);
    }

    static void lambda() {
        IntUnaryOperator operator = rounds -> hot(rounds) + 1;
        sum += operator.applyAsInt(3000000);
    }

    static void intrinsics() throws Exception {
        for (int i = 0; i < 1000; i++) {
            System.arraycopy(BYTES, 0, BYTES, 1 + i % 99, BYTES.length - 200);
        }
        kept = MessageDigest.getInstance("SHA-256").digest(BYTES);
    }

    static void fail() {
        throw new IllegalStateException();
    }

    static void exceptions() {
        for (int i = 0; i < 5000; i++) {
            try {
                fail();
            } catch (IllegalStateException caught) {
                kept = caught;
            }
        }
    }

    static void garbage() {
        Object[] chain = null;
        for (int i = 0; i < 200000; i++) {
            chain = new Object[] {chain, new long[8]};
        }
        kept = chain;
    }

    static int descend(int depth) {
        return depth == 1 ? hot(9000000) : descend(depth - 1) + 1;
    }

    static void deep() {
        sum += descend(DEPTH);
    }

    static void größe合計() {
        sum += hot(3000000);
    }

    static void alphabets() {
        größe合計();
    }

    static void mounted() {
        for (int i = 0; i < 300; i++) {
            sum += hot(1000000);
            Thread.yield();
        }
    }

    static void virtual() throws Exception {
        Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        ((Thread) start.invoke(null, (Runnable) Stories::mounted)).join();
    }

    /** Only reflection could look these up by name, and it would be in every stack. */
    static Story story(String name) {
        switch (name) {
            case "compiled": return Stories::compiled;
            case "interpreted": return Stories::interpreted;
            case "calls": return Stories::calls;
            case "jni": return Stories::jni;
            case "reflection": return Stories::reflection;
            case "lambda": return Stories::lambda;
            case "intrinsics": return Stories::intrinsics;
            case "exceptions": return Stories::exceptions;
            case "garbage": return Stories::garbage;
            case "deep": return Stories::deep;
            case "alphabets": return Stories::alphabets;
            default: throw new IllegalArgumentException(name);
        }
    }

    static void timed(Story story, long nanoseconds, String pid) {
        try {
            while (CLOCK.getCurrentThreadCpuTime() < nanoseconds) {
                story.act();
            }
        } catch (Exception failure) {
            throw new IllegalStateException(failure);
        }
        long burned = CLOCK.getCurrentThreadCpuTime();
        String name = Thread.currentThread().getName();
        System.out.println("burned " + burned + " ns as pid " + pid + ", ns_pid " + pid + ", thread " + name);
    }

    public static void main(String[] words) throws Exception {
        System.load(words[0]);
        long nanoseconds = Long.parseLong(words[1]) * 1000000;
        String pid = Files.readSymbolicLink(Paths.get("/proc/self")).toString();
        for (int i = 2; i < words.length; i++) {
            if (words[i].equals("pause")) {
                System.out.println("paused");
                sum += System.in.read();
            } else if (words[i].equals("starting")) {
                // Compiled code that runs before nsprof has recognised the JVM gets no names.
                for (long end = System.nanoTime() + 300000000L; System.nanoTime() < end; ) {
                    Thread.sleep(1);
                }
            } else if (words[i].equals("corrupt")) {
                corruptTables();
            } else if (words[i].equals("quit")) {
                quit();
            } else if (words[i].equals("virtual")) {
                virtual();
            } else {
                Story story = story(words[i]);
                Thread thread = new Thread(() -> timed(story, nanoseconds, pid), words[i]);
                thread.start();
                thread.join();
            }
        }
    }
}
