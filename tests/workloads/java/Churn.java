import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Churn TEMPLATE GENERATIONS
 *
 * <p>Loads, compiles, deoptimises and unloads one class after another. The class GenNNNN runs only in
 * the thread GenNNNN, so a name that has outlived its code shows.
 */
public final class Churn extends ClassLoader {
    private Churn() { }

    public static void main(String[] words) throws Exception {
        String template = new String(Files.readAllBytes(Paths.get(words[0])), StandardCharsets.ISO_8859_1);
        for (int generation = 1; generation <= Integer.parseInt(words[1]); generation++) {
            live(template, String.format("Gen%04d", generation));
            if (generation % 4 == 0) {
                System.gc();
            }
        }
    }

    private static void live(String template, String name) throws Exception {
        byte[] bytes = template.replace("Gen0000", name).getBytes(StandardCharsets.ISO_8859_1);
        Class<?> loaded = new Churn().defineClass(name, bytes, 0, bytes.length);
        Thread thread = new Thread((Runnable) loaded.getConstructor().newInstance(), name);
        thread.start();
        thread.join();
    }
}
