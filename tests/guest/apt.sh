# shellcheck shell=sh
# Debian's packages for any suite and architecture, without installing them.

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# read_suite SUITE ARCHITECTURE: makes apt.conf in the working folder.
read_suite() {
    # apt gets sources and lists of its own, so that nothing on the machine changes.
    mkdir -p lists/partial
    keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    echo "deb [arch=$2 signed-by=$keyring] ${DEBIAN_MIRROR:-http://deb.debian.org/debian} $1 main" \
        >sources.list
    cat >apt.conf <<END
Dir::Etc::SourceList "$PWD/sources.list";
Dir::Etc::SourceParts "-";
Dir::State::Lists "$PWD/lists";
Dir::State::Status "/dev/null";
Dir::Cache "$PWD";
Dir::Cache::pkgcache "pkgcache.bin";
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
APT::Architecture "$2";
APT::Architectures { "$2"; };
Dir::Cache::archives "$PWD";
APT::Sandbox::User "$(id -un)";
#clear APT::Update;
END
    apt-get -c apt.conf -qq update --error-on=any >&2 ||
        fail "cannot read Debian's suite $1. If it has been archived, set DEBIAN_MIRROR to an" \
            "archive that has it, or pin another in tests/src/guest.rs"
}
