package tools;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;

/** Mortise's OUTPUT.jsonl files, or Flink's committed OUTPUT/part-WRITER-NUMBER files. */
record OutputFolder(Path folder, String upsertKey) {
    private static final int BLOCK_BYTES = 4 << 20;
    private static final int MAX_ROW_BYTES = 256 << 10;

    /** Holds the lines that start in it. */
    private record Block(Path file, long start) {}

    Map<String, String> digest() throws IOException {
        var digests = new TreeMap<String, Digest>();
        int cores = Runtime.getRuntime().availableProcessors();
        for (var output : blocksByOutput().entrySet()) {
            var shares = IntStream.range(0, cores).parallel().mapToObj(core -> digest(output.getValue(), core, cores));
            digests.put(output.getKey(), shares.reduce(Digest::merge).orElseThrow());
        }
        return Digest.describe(digests);
    }

    /** Each writer's blocks are in the order in which it wrote them. */
    private Map<String, List<Block>> blocksByOutput() throws IOException {
        var outputs = new TreeMap<String, List<Block>>();
        var byNumber = Comparator.<Path>comparingInt(file -> file.toString().length()).thenComparing(Path::toString);
        try (var paths = Files.walk(folder)) {
            for (Path file : paths.filter(Files::isRegularFile).sorted(byNumber).toList()) {
                String name = file.getFileName().toString();
                if (name.endsWith(".jsonl") || name.startsWith("part-")) {
                    String output = folder.relativize(file).getName(0).toString().replace(".jsonl", "");
                    for (long start = 0; start < Files.size(file); start += BLOCK_BYTES) {
                        outputs.computeIfAbsent(output, absent -> new ArrayList<>()).add(new Block(file, start));
                    }
                }
            }
        }
        return outputs;
    }

    private Digest digest(List<Block> blocks, int first, int step) {
        var digest = new Digest(upsertKey);
        byte[] bytes = new byte[BLOCK_BYTES + MAX_ROW_BYTES];
        for (int number = first; number < blocks.size(); number += step) {
            Block block = blocks.get(number);
            int filled = read(block, bytes);
            // A line belongs to the block that has the line feed before it.
            int at = block.start == 0 ? 0 : nextLine(bytes, 0);
            while (at < filled && at <= BLOCK_BYTES) {
                int end = digest.add(bytes, at, (long) number * BLOCK_BYTES + at);
                if (end >= filled || bytes[end] != '\n') {
                    throw new IllegalStateException("a line of " + block.file + " is not one whole row");
                }
                at = end + 1;
            }
        }
        return digest;
    }

    private static int nextLine(byte[] bytes, int from) {
        int at = from;
        while (bytes[at] != '\n') {
            at++;
        }
        return at + 1;
    }

    private static int read(Block block, byte[] bytes) {
        try (var file = new RandomAccessFile(block.file.toFile(), "r")) {
            int length = (int) Math.min(bytes.length, file.length() - block.start);
            file.seek(block.start);
            file.readFully(bytes, 0, length);
            return length;
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }
}
