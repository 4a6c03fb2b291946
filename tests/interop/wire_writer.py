"""Protobuf's wire format as writers other than protobuf's own produce it."""

import struct

from google.protobuf.descriptor import FieldDescriptor as Field

VARINT, FIXED64, LENGTH, GROUP_START, GROUP_END, FIXED32 = range(6)
FIXED = {Field.TYPE_FLOAT: (FIXED32, "<f"), Field.TYPE_DOUBLE: (FIXED64, "<d")}
LONGEST_TAG = LONGEST_LENGTH = 5  # protobuf reads both as 32-bit varints
LONGEST_VARINT = 10
UNKNOWN_NUMBERS = (31, 100, 2048, 2**29 - 1)  # tags of two to five bytes

FORMS = (
    "shuffled",  # fields in any order; a repeated field keeps its own
    "packed",  # every run of numbers, dims too
    "unpacked",
    "mixed",  # several runs, packed or not, empty ones too
    "pieces",  # a graph, or another singular message, in parts, which merge
    "overwritten",  # a singular scalar twice: the last wins
    "padded",  # varints longer than they need be
    "unknown",  # fields of every wire type in every message
    "mistyped",  # a known number with the wrong wire type, which protobuf keeps as unknown
)
TENSOR_PIECES = "tensor pieces"  # the same for an attribute's tensor


def varint(number, width=1):
    number &= 2**64 - 1
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    groups += [0] * (width - len(groups))
    return bytes(group | 0x80 for group in groups[:-1]) + bytes(groups[-1:])


def header(number, length):
    return varint(number << 3 | LENGTH) + varint(length)


def field(number, payload):
    return header(number, len(payload)) + payload


class Writer:
    def __init__(self, rng, forms):
        self.rng = rng
        self.forms = set(forms)

    def message(self, message):
        return b"".join(self.fields(message))

    def fields(self, message):
        queues = []
        for spec, value in message.ListFields():
            queues.append(self.encode(spec, value))
            if "mistyped" in self.forms and spec.type != Field.TYPE_FLOAT:
                queues.append([self.tag(spec.number, FIXED32) + self.rng.randbytes(4)])
        if "unknown" in self.forms:
            queues.append(self.unknown())
        turns = [index for index, queue in enumerate(queues) for _ in queue]
        if "shuffled" in self.forms:
            self.rng.shuffle(turns)
        queues = [iter(queue) for queue in queues]
        return [next(queues[turn]) for turn in turns]

    def encode(self, spec, value):
        if isinstance(value, (int, float, str, bytes)):
            earlier = "overwritten" in self.forms and spec.type != Field.TYPE_ENUM
            decoy = value[:1] * 3 if isinstance(value, (str, bytes)) else 3
            return [self.single(spec, each) for each in [decoy] * earlier + [value]]
        if hasattr(value, "ListFields"):
            fields = self.fields(value)
            form = TENSOR_PIECES if spec.message_type.name == "TensorProto" else "pieces"
            parts = self.cut(fields) if form in self.forms else [fields]
            return [self.delimited(spec.number, b"".join(part)) for part in parts]
        if spec.type in (Field.TYPE_MESSAGE, Field.TYPE_STRING, Field.TYPE_BYTES):
            return [self.single(spec, each) for each in value]
        runs = self.cut(list(value)) if "mixed" in self.forms else [value]
        return [encoded for run in runs for encoded in self.numbers(spec, run)]

    def numbers(self, spec, run):
        packed = "packed" in self.forms or (spec.is_packed and "unpacked" not in self.forms)
        if self.rng.random() < 0.5 if "mixed" in self.forms else packed:
            return [self.delimited(spec.number, b"".join(self.number(spec, n) for n in run))]
        return [self.single(spec, each) for each in run]

    def single(self, spec, value):
        if spec.type == Field.TYPE_MESSAGE:
            return self.delimited(spec.number, self.message(value))
        if isinstance(value, (str, bytes)):
            return self.delimited(spec.number, value.encode() if isinstance(value, str) else value)
        wire_type = FIXED[spec.type][0] if spec.type in FIXED else VARINT
        return self.tag(spec.number, wire_type) + self.number(spec, value)

    def number(self, spec, value):
        if spec.type in FIXED:
            return struct.pack(FIXED[spec.type][1], value)
        return self.varint(value, LONGEST_VARINT)

    def unknown(self):
        number = self.rng.choice(UNKNOWN_NUMBERS)
        lookalike = field(5, field(9, b"not a tensor"))
        group = self.tag(number, GROUP_START) + lookalike + self.tag(number, GROUP_END)
        return [
            self.tag(number, VARINT) + varint(self.rng.getrandbits(64)),
            self.tag(number, FIXED64) + self.rng.randbytes(8),
            self.delimited(number, lookalike),
            self.tag(number, GROUP_START) + group + self.tag(number, GROUP_END),
            self.tag(number, FIXED32) + self.rng.randbytes(4),
        ]

    def cut(self, items):
        first, second = sorted(self.rng.randint(0, len(items)) for _ in range(2))
        return [items[:first], items[first:second], items[second:]]

    def varint(self, number, longest):
        return varint(number, self.rng.randint(1, longest) if "padded" in self.forms else 1)

    def tag(self, number, wire_type):
        return self.varint(number << 3 | wire_type, LONGEST_TAG)

    def delimited(self, number, payload):
        return self.tag(number, LENGTH) + self.varint(len(payload), LONGEST_LENGTH) + payload
