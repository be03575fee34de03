import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.lang.instrument.Instrumentation;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;

/**
 * Truth SEED SECONDS HAZARD..., with the jar as an agent too
 *
 * <p>The class EraNNNNN runs only in a thread of that name. Meanwhile classes are redefined and
 * unloaded, and their methods and code are freed.
 */
public final class Truth extends ClassLoader {
    private static final int RESIDENTS = 8;
    private static Instrumentation instrumentation;
    private static int eras;

    private Truth() { }

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
    }

    public static void main(String[] words) throws Exception {
        Random random = new Random(Long.parseLong(words[0]));
        long end = System.nanoTime() + Long.parseLong(words[1]) * 1000000000L;
        List<String> hazards = Arrays.asList(words);
        Truth loader = new Truth();
        List<Class<?>> residents = new ArrayList<>();
        while (residents.size() < RESIDENTS) {
            residents.add(loader.nextClass());
        }
        while (System.nanoTime() < end) {
            boolean isVisitor = hazards.contains("unload") && random.nextInt(40) == 0;
            live(isVisitor ? new Truth().nextClass() : residents.get(random.nextInt(RESIDENTS)));
            if (hazards.contains("redefine")) {
                instrumentation.retransformClasses(residents.get(random.nextInt(RESIDENTS)));
            }
            if (random.nextInt(4) == 0) {
                System.gc();
            }
        }
    }

    private Class<?> nextClass() throws Exception {
        ByteArrayOutputStream template = new ByteArrayOutputStream();
        try (InputStream file = Truth.class.getResourceAsStream("Era00000.class")) {
            for (int next = file.read(); next >= 0; next = file.read()) {
                template.write(next);
            }
        }
        eras++;
        String name = String.format("Era%05d", eras);
        byte[] bytes = template.toString("ISO-8859-1").replace("Era00000", name).getBytes("ISO-8859-1");
        return defineClass(name, bytes, 0, bytes.length);
    }

    private static void live(Class<?> era) throws Exception {
        Thread thread = new Thread((Runnable) era.getConstructor().newInstance(), era.getName());
        thread.start();
        thread.join();
    }
}
