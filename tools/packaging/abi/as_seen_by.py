"""Prints an ABI as a program of an earlier release sees it: `as_seen_by.py EARLIER.abi NOW.abi`.

A struct that begins with struct_size may have grown at its end, so it is cut to its earlier size.
abidiff's own rule for added members would hide every other change to the same struct.
"""

import sys
from xml.etree import ElementTree


def main() -> None:
    earlier, now = (ElementTree.parse(path) for path in sys.argv[1:])
    sizes = {each.get("name"): each.get("size-in-bits") for each in earlier.iter("class-decl")}
    for struct in now.iter("class-decl"):
        size = sizes.get(struct.get("name"))
        members = struct.findall("data-member")
        if not size or not members or members[0][0].get("name") != "struct_size":
            continue
        for member in members:
            if int(member.attrib["layout-offset-in-bits"]) >= int(size):
                struct.remove(member)
                struct.set("size-in-bits", size)
    print(ElementTree.tostring(now.getroot(), encoding="unicode").replace('"', "'"))


if __name__ == "__main__":
    main()
