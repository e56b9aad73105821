package shortlist;

import java.net.InetAddress;
import java.net.URLPermission;
import java.security.Permission;

/**
 * Reports effects to the guard up to JDK 23, the last with a security manager. Installs itself
 * when loaded.
 */
@SuppressWarnings("removal")
final class GuardManager extends SecurityManager {
    static {
        System.setSecurityManager(new GuardManager());
    }

    @Override
    public void checkPermission(Permission permission) {
        String name = permission.getName();
        if (permission instanceof URLPermission || name.equals("accessUnixDomainSocket"))
            Guard.checkEffect("network");
        if (name.equals("manageProcess")) Guard.checkEffect("processes");
    }

    @Override
    public void checkPermission(Permission permission, Object context) {
        checkPermission(permission);
    }

    @Override
    public void checkRead(String file) {}

    @Override
    public void checkWrite(String file) {
        Guard.handleFileChange(file);
    }

    @Override
    public void checkDelete(String file) {
        Guard.handleFileChange(file);
    }

    @Override
    public void checkExec(String command) {
        Guard.checkEffect("processes");
    }

    @Override
    public void checkConnect(String host, int port) {
        Guard.checkEffect("network");
    }

    @Override
    public void checkListen(int port) {
        Guard.checkEffect("network");
    }

    @Override
    public void checkMulticast(InetAddress group) {
        Guard.checkEffect("network");
    }
}
