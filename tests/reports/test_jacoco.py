"""Reports written by JaCoCo's own library."""

import os
from glob import glob

import pytest

from tests.reports.helpers import Workspace, create_ci_checkout, require_programs

CORE = "/usr/share/java/org.jacoco.core.jar"
SOURCES = "app/src/main/java/shop"
FILES = {
    f"{SOURCES}/Fee.java": """\
package shop;

public class Fee implements Runnable {
    public void run() {
        if (flat() > 9)
            throw new IllegalStateException();
    }

    int flat() {
        return Rates.FLAT;
    }
}
""",
    f"{SOURCES}/Tax.java": (
        "package shop;\n\npublic class Tax implements Runnable {\n    public void run() {}\n}\n"
    ),
    f"{SOURCES}/Rates.java": "package shop;\n\nclass Rates {\n    static final int FLAT = 3;\n}\n",
    ".gitignore": "build/\n",
}
# Runs each class that it is given under JaCoCo, and writes a report for it.
DRIVER = """\
import java.io.*;
import java.nio.file.*;
import org.jacoco.core.analysis.*;
import org.jacoco.core.data.*;
import org.jacoco.core.instr.Instrumenter;
import org.jacoco.core.runtime.*;
import org.jacoco.report.*;
import org.jacoco.report.xml.XMLFormatter;

public class Driver extends ClassLoader {
    public static void main(String[] names) throws Exception {
        for (String name : names) {
            IRuntime runtime = new LoggerRuntime();
            RuntimeData data = new RuntimeData();
            runtime.startup(data);
            byte[] original = Files.readAllBytes(Path.of("build/shop", name + ".class"));
            byte[] instrumented = new Instrumenter(runtime).instrument(original, name);
            Class<?> test = new Driver().defineClass(
                "shop." + name, instrumented, 0, instrumented.length);
            ((Runnable) test.getConstructor().newInstance()).run();
            ExecutionDataStore probes = new ExecutionDataStore();
            SessionInfoStore sessions = new SessionInfoStore();
            data.collect(probes, sessions, false);
            runtime.shutdown();
            CoverageBuilder coverage = new CoverageBuilder();
            new Analyzer(probes, coverage).analyzeAll(new File("build/shop"));
            OutputStream output = new FileOutputStream("build/" + name + ".xml");
            IReportVisitor report = new XMLFormatter().createVisitor(output);
            report.visitInfo(sessions.getInfos(), probes.getContents());
            report.visitBundle(coverage.getBundle("shop"), null);
            report.visitEnd();
        }
    }
}
"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    require_programs("javac", "java", CORE)
    project = Workspace(tmp_path_factory.mktemp("java"), {**FILES, "build/Driver.java": DRIVER})
    jars = [CORE, CORE.replace("core", "report"), *glob("/usr/share/java/asm*.jar"), "build"]
    path = ["-cp", os.pathsep.join(jars)]
    sources = [name for name in FILES if name.endswith(".java")]
    project.run_command(
        "javac",
        "-J-XX:TieredStopAtLevel=1",
        "--release",
        "11",
        *path,
        "-d",
        "build",
        "build/Driver.java",
        *sources,
    )
    project.run_command("java", "-XX:TieredStopAtLevel=1", *path, "Driver", "Fee", "Tax")
    return sorted(map(str, project.root.glob("build/*.xml")))


@pytest.fixture
def imported(reports, tmp_path) -> Workspace:
    project = create_ci_checkout(tmp_path, FILES)
    project.run_shortlist("import", *reports, "--test", "{stem}Test")
    assert project.select_tests() == set()
    return project


def test_a_class_selects_the_tests_that_ran_it(imported: Workspace):
    imported.edit_file(f"{SOURCES}/Fee.java", "> 9", "> 1")
    assert imported.select_tests() == {"FeeTest"}


def test_inlined_constant_selects_all_tests(imported: Workspace):
    imported.edit_file(f"{SOURCES}/Rates.java", "3", "30")
    assert imported.select_tests() == {"FeeTest", "TaxTest"}


def test_methods_become_documents(imported: Workspace):
    lines_by_function = {
        document["function_name"]: (document["covered_lines"], document["uncovered_lines"])
        for document in imported.export_documents()
    }
    assert lines_by_function["Fee.run"] == ([5, 7], [6])
    assert lines_by_function["Fee.flat"] == ([10], [])
