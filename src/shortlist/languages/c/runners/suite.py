"""The base class of suites that run C and C++ programs."""

from typing import override

from shortlist.runners.process.suite import ProcessSuite
lazy from shortlist.languages.c.runners.preload_recording import PreloadRecording
lazy from shortlist.runners.process.recording import Recording


class NativeSuite(ProcessSuite):
    @override
    def create_recording(self) -> Recording:
        return PreloadRecording(self.tree)
