package shortlist;

import java.io.File;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeElement;
import java.lang.classfile.CodeTransform;
import java.lang.classfile.MethodModel;
import java.lang.classfile.MethodTransform;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDescs;
import java.lang.constant.MethodTypeDesc;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.reflect.AccessFlag;
import java.nio.file.FileSystems;
import java.nio.file.Path;
import java.security.ProtectionDomain;
import java.util.List;
import java.util.Set;

/**
 * Reports effects to the guard from JDK 24 on, by a call at the start of the JDK methods that have
 * them.
 */
public final class GuardAgent implements ClassFileTransformer {
    /**
     * {@code localIndexes} are the method's local variables for a file, or for a file and its open
     * options.
     */
    private record Hook(String owner, String methods, String effect, int... localIndexes) {}

    private static final String FILES = "java/nio/file/Files";
    private static final List<Hook> HOOKS = List.of(
            new Hook("java/lang/ProcessBuilder", "start", "processes"),
            new Hook("java/lang/ProcessHandleImpl", "destroyProcess", "processes"),
            new Hook("java/net/InetAddress",
                    "getAddressesFromNameService|getHostFromNameService|isReachable", "network"),
            new Hook("sun/nio/ch/Net", "connect|bind", "network"),
            new Hook("sun/nio/ch/UnixDomainSockets", "connect|bind", "network"),
            new Hook("java/io/FileOutputStream", "open", "change", 1),
            new Hook("java/io/RandomAccessFile", "<init>", "open", 1, 2),
            new Hook("java/io/File", "delete|deleteOnExit|mkdir|createNewFile|set[A-Z]\\w+",
                    "change", 0),
            new Hook("java/io/File", "renameTo", "change", 0, 1),
            new Hook("java/io/File", "createTempFile", "change", 2),
            new Hook(FILES,
                    "delete|deleteIfExists|createDirectory|createSymbolicLink"
                            + "|newOutputStream|set[A-Z]\\w+",
                    "change", 0),
            new Hook(FILES, "move|createLink", "change", 0, 1),
            new Hook(FILES, "copy", "change", 1),
            new Hook(FILES, "newByteChannel", "open", 0, 1),
            new Hook("java/nio/channels/FileChannel", "open", "open", 0, 1),
            new Hook("java/nio/channels/AsynchronousFileChannel", "open", "open", 0, 1));

    public static void premain(String options, Instrumentation instrumentation) throws Exception {
        instrumentation.addTransformer(new GuardAgent(), true);
        for (String owner : HOOKS.stream().map(Hook::owner).distinct().toList()) {
            instrumentation.retransformClasses(Class.forName(owner.replace('/', '.'), false, null));
        }
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> loaded,
            ProtectionDomain domain, byte[] bytes) {
        if (loaded == null) return null;
        ClassFile format = ClassFile.of();
        for (Hook hook : HOOKS) {
            if (!hook.owner().equals(name)) continue;
            bytes = format.transformClass(format.parse(bytes),
                    ClassTransform.transformingMethods(method -> matchesMethod(hook, method),
                            MethodTransform.transformingCode(new Prologue(hook))));
        }
        return bytes;
    }

    /** Overloads with too few parameters delegate to one that has them all. */
    private static boolean matchesMethod(Hook hook, MethodModel method) {
        int localCount = method.methodTypeSymbol().parameterCount()
                + (method.flags().has(AccessFlag.STATIC) ? 0 : 1);
        return method.methodName().stringValue().matches(hook.methods())
                && (hook.localIndexes().length == 0
                        || hook.localIndexes()[hook.localIndexes().length - 1] < localCount);
    }

    private record Prologue(Hook hook) implements CodeTransform {
        @Override
        public void atStart(CodeBuilder code) {
            code.ldc(hook.effect());
            for (int index = 0; index < 2; index++) {
                if (index < hook.localIndexes().length) code.aload(hook.localIndexes()[index]);
                else code.aconst_null();
            }
            ClassDesc object = ConstantDescs.CD_Object;
            code.invokestatic(ClassDesc.of(GuardAgent.class.getName()), "reportEffect",
                    MethodTypeDesc.of(
                            ConstantDescs.CD_void, ConstantDescs.CD_String, object, object));
        }

        @Override
        public void accept(CodeBuilder code, CodeElement element) {
            code.with(element);
        }
    }

    public static void reportEffect(String effect, Object first, Object second) {
        switch (effect) {
            case "change" -> {
                handleFileChange(first);
                handleFileChange(second);
            }
            case "open" -> {
                boolean readsOptions = second instanceof Set<?> || second instanceof String;
                if (readsOptions && second.toString().matches("rw.?|.*(WRITE|APPEND|DELETE).*"))
                    handleFileChange(first);
            }
            default -> Guard.checkEffect(effect);
        }
    }

    private static void handleFileChange(Object file) {
        boolean isOnDisk =
                file instanceof Path path && path.getFileSystem() == FileSystems.getDefault();
        if (isOnDisk || file instanceof File || file instanceof String)
            Guard.handleFileChange(file.toString());
    }
}
