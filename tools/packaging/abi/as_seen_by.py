"""Prints an ABI as a program of an earlier release sees it: `as_seen_by.py EARLIER.abi NOW.abi`.

A struct that begins with struct_size may have grown at its end, so it is cut to its earlier size.
A reserved field may have been given a meaning, so it gets its earlier name and type back.
abidiff's own rule for added members would hide every other change to the same struct.
"""

import sys
from xml.etree import ElementTree

OFFSET = "layout-offset-in-bits"


def main() -> None:
    earlier, now = (ElementTree.parse(path) for path in sys.argv[1:])
    before = {each.get("name"): each for each in earlier.iter("class-decl")}
    for struct in now.iter("class-decl"):
        old, members = before.get(struct.get("name")), struct.findall("data-member")
        if old is None or not members or members[0][0].get("name") != "struct_size":
            continue
        size = old.attrib["size-in-bits"]
        reserved = {
            member.get(OFFSET): member[0].attrib
            for member in old.findall("data-member")
            if member[0].attrib["name"].startswith("reserved")
        }
        for member in members:
            member[0].attrib.update(reserved.get(member.get(OFFSET), {}))
            if int(member.attrib[OFFSET]) >= int(size):
                struct.remove(member)
                struct.set("size-in-bits", size)
    print(ElementTree.tostring(now.getroot(), encoding="unicode").replace('"', "'"))


if __name__ == "__main__":
    main()
