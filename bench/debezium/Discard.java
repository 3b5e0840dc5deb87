import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.FileReader;
import java.util.Locale;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Discard PROPERTIES COUNT: runs Debezium's embedded engine until it has given so many rows, which
 * are not even serialised. It prints the seconds and the CPU seconds from the first row to the last.
 * With a COUNT of 0 it only stores an offset.
 */
public class Discard {
    static long rows, firstAt, firstCpu;

    static long cpu() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    public static void main(String[] arguments) throws Exception {
        Properties settings = new Properties();
        settings.load(new FileReader(arguments[0]));
        long wanted = Long.parseLong(arguments[1]);
        CountDownLatch done = new CountDownLatch(1);
        DebeziumEngine<ChangeEvent<SourceRecord, SourceRecord>> engine = DebeziumEngine.create(Connect.class)
            .using(settings)
            .using((success, message, error) -> {
                if (!success) {
                    System.err.println(message + ": " + error);
                    Runtime.getRuntime().halt(1);
                }
            })
            .notifying((events, committer) -> {
                for (var event : events) {
                    if (!event.destination().startsWith("__debezium") && rows++ == 0) {
                        firstAt = System.nanoTime();
                        firstCpu = cpu();
                    }
                }
                if (events.isEmpty()) {
                    return;
                }
                committer.markProcessed(events.get(events.size() - 1));
                committer.markBatchFinished();
                if (rows >= wanted) {
                    done.countDown();
                }
            })
            .build();
        new Thread(engine).start();
        done.await();
        System.out.printf(Locale.ROOT, "%.2f %.2f%n", (System.nanoTime() - firstAt) / 1e9, (cpu() - firstCpu) / 1e9);
        if (wanted == 0) {
            engine.close();
        }
        if (rows != wanted) {
            System.err.println("Debezium gave " + rows + " rows, not " + wanted);
        }
        Runtime.getRuntime().halt(rows == wanted ? 0 : 1);
    }
}
