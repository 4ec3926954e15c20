"""Stands in for a dependency's ConanCenter recipe, so that scripts/check packages needs no network.

Pass --name and --version. hiredis is a copy of Debian's archive, so that a test can tell whether it
was used; the others leave the compiler to find the system's.
"""

import sysconfig
from pathlib import Path

from conan import ConanFile
from conan.tools.files import copy


class StandIn(ConanFile):
    package_type = "static-library"

    def package(self) -> None:
        if self.name == "hiredis":
            package = Path(self.package_folder)
            libraries = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
            copy(self, "*.h", "/usr/include/hiredis", package / "include/hiredis")
            copy(self, "libhiredis.a", libraries, package / "lib")

    def package_info(self) -> None:
        if self.name == "hiredis":
            self.cpp_info.components["hiredislib"].libs = ["hiredis"]
            return
        self.cpp_info.includedirs = self.cpp_info.libdirs = []
        if self.name == "openssl":
            self.cpp_info.set_property("cmake_file_name", "OpenSSL")
            ssl = self.cpp_info.components["ssl"]
            ssl.set_property("cmake_target_name", "OpenSSL::SSL")
            ssl.includedirs = ssl.libdirs = []
            ssl.system_libs = ["ssl", "crypto"]
