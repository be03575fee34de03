#!/bin/sh
# boot.sh MACHINE ROOT KERNEL FOLDER CASES OPTIONS PROGRAM...: boots an unpacked kernel package with
# these options and programs, runs the script CASES in it, and leaves its results in FOLDER. MACHINE
# is x86_64 or aarch64, and ROOT is where the libraries and the programs without a path are.
set -eu
machine=$1 root=${2%/} kernel=$3 folder=$4 cases=$5 options=$6
shift 6
here=$(dirname "$0")
image=$folder/image

# first_of NAME FOLDER...
first_of() (
    name=$1
    shift
    for place; do [ ! -e "$root$place/$name" ] || exec echo "$root$place/$name"; done
    echo "boot.sh: $root/ has no $name" >&2
    exit 1
)

add_libraries() (
    loader=$(readelf --program-headers "$1" 2>/dev/null | sed -n 's/.*interpreter: \(.*\)]/\1/p')
    for name in ${loader##*/} $(readelf --dynamic "$1" 2>/dev/null | sed -n 's/.*Shared library: .\(.*\)]/\1/p'); do
        library=$(first_of "$name" "/lib/$machine-linux-gnu" "/usr/lib/$machine-linux-gnu")
        place=/lib/$machine-linux-gnu/$name
        [ "$name" != "${loader##*/}" ] || place=$loader
        [ -e "$image$place" ] || { install -D "$library" "$image$place" && add_libraries "$library"; }
    done
)

add_program() {
    case $1 in */*) ;; *) set -- "$(first_of "$1" /usr/bin /bin /usr/sbin /sbin)" ;; esac
    cp "$1" "$image/programs/"
    add_libraries "$1"
}

# Unpacks a module and those it needs, and prints their names in the order of loading.
add_module() (
    file=$(find "$kernel" -name "$(echo "$1" | tr _- '??').ko*")
    # One without a file is built in.
    [ -n "$file" ] || exit 0
    xz --decompress --force --stdout "$file" >"$image/modules/$1.ko"
    tr '\0' '\n' <"$image/modules/$1.ko" | sed -n 's/^depends=//p' | tr , '\n' |
        while read -r needed; do [ -z "$needed" ] || add_module "$needed"; done
    echo "$1"
)

rm -rf "$folder"
mkdir -p "$image/bin" "$image/programs" "$image/modules"
add_program busybox
mv "$image/programs/busybox" "$image/bin/"
cp "$here/init.sh" "$image/init"
cp "$here/$cases" "$image/cases"
for program; do add_program "$program"; done
# The least with which Python starts.
(cd "$root/" && cp --parents --recursive -t "$image" usr/lib/python3.11/os.py usr/lib/python3.11/encodings)
for module in brd btrfs crc32c_generic ext4 overlay; do
    add_module "$module" >"$image/modules/$module.order"
done
(cd "$image" && find . | busybox cpio -o -H newc -R 0:0) >"$folder/initramfs"

# Results leave by a second serial port, which on arm64 has to be on the PCI bus.
if [ "$machine" = aarch64 ]; then
    options="console=ttyAMA0 results=ttyS0 $options"
    set -- -machine virt -cpu max,pauth-impdef=on,sve=off -device pci-serial,chardev=results
else
    options="console=ttyS0 results=ttyS1 $options"
    set -- -serial chardev:results
fi

# The time limit only turns a hang into a failure.
emulate() {
    timeout 600 "qemu-system-$machine" -accel tcg -smp 2 -m 1536 -nic none -display none -no-reboot \
        -kernel "$(find "$kernel" -type f -name 'vmlinuz*')" -initrd "$folder/initramfs" \
        -append "quiet panic=-1 cryptomgr.notests $options" -serial "file:$folder/console" \
        -chardev "file,id=results,path=$folder/results.tar" "$@" </dev/null ||
        echo "QEMU failed" >&2
}
emulate "$@"
# Under emulation, one CPU can trip over a breakpoint while the other patches the kernel's code.
if grep -q 'int3: 0000' "$folder/console"; then emulate "$@"; fi
rm -rf "$image" "$folder/initramfs"
tar -x -f "$folder/results.tar" -C "$folder" || { cat "$folder/console" >&2; exit 1; }
