"""Makes random changes of every kind in some folders, and prints what the folders held before and after.

Usage: SEED NUMBER WRITER FOLDER...  Each line that it writes is unique, and begins with WRITER.
"""

import itertools
import json
import os
import random
import stat
import sys


def view(tops):
    found = {}
    for top in tops:
        for folder, folders, names in os.walk(top):
            for path in (f"{folder}/{name}" for name in folders + names):
                mode, text, tags = os.lstat(path).st_mode, "", []
                if stat.S_ISLNK(mode):
                    text = os.readlink(path)
                else:
                    tags = [os.getxattr(path, name).decode() for name in os.listxattr(path) if name == "user.tag"]
                if stat.S_ISREG(mode):
                    with open(path) as file:
                        text = file.read()
                found[path] = [stat.filemode(mode), text, tags]
    return dict(sorted(found.items()))


def changes(chance, tops, words):
    """Shell commands that suit the folders as they are now."""
    found = view(tops)
    files, folders = ([path for path in found if found[path][0][0] == kind] for kind in "-d")
    new = f"{chance.choice([*tops, tops[0], *folders])}/{chance.choice('abcd')}"
    word, text = next(words), " ".join(itertools.islice(words, 4))
    yield from [f"rm -rf {new}; printf '%s\\n' {text} >{new}"] * 2
    yield f"rm -f {new}; mkdir {new} && printf '%s\\n' {text} >{new}/a"
    yield f"ln -sT {word} {new}"
    if found:
        one, other = chance.choice([*found]), chance.choice([*found])
        yield from [f"mv -T {one} {new}"] * 3
        yield f"rm -r {one}"
        yield f"rm -r {one} && ln -s {word} {one}"
        if not (one.startswith(other) or other.startswith(one)):
            yield f"mv -T {one} {one}x && mv -T {other} {one} && mv -T {one}x {other}"
        yield f"mv -T {one} {one}x && mkdir {one} && mv {one}x {one}/b"
    if files:
        file = chance.choice(files)
        yield from [f"echo {word} >>{file}", f"sed -i '1i {word}' {file}"] * 2
        yield f"mv -T {file} {new} && echo {word} >>{new}"
        yield f"sed -i.b '1i {word}' {file}"
        yield f"chmod {chance.choice([600, 644, 755])} {file}"
        yield f"ln -T {file} {new}"
        yield f"touch {file}"
    if folders:
        folder = chance.choice(folders)
        yield f"mv -T {folder} {new}"
        yield f"mv -T {folder} {new} && mkdir {folder}"
        yield f"chmod {chance.choice([555, 700, 755])} {folder}"
    if files and folders:
        yield f"setfattr -n user.tag -v {word} {chance.choice([file, folder])}"


if __name__ == "__main__":
    seed, number, writer, *tops = sys.argv[1:]
    chance, words = random.Random(seed), (f"{writer}.{each}" for each in itertools.count())
    os.umask(0o022)
    before = view(tops)
    for _ in range(int(number)):
        script = chance.choice(list(changes(chance, tops, words)))
        failed = os.system(f"({script}) 2>/dev/null")
        print(f"  {writer}: {script}{' # failed' if failed else ''}", file=sys.stderr, flush=True)
    print(json.dumps([before, view(tops)]), flush=True)
