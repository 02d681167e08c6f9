"""What `syntax` promises about a tree, as checks."""

from parallelgpu.bytecode import syntax

ENDINGS = (syntax.Return, syntax.Raise, syntax.Jump, syntax.Unsupported, syntax.While, syntax.Doomed)
LOOPS = (syntax.While, syntax.For)


def walk(body):
    for statement in body:
        yield statement
        yield from walk(getattr(statement, "body", ()))


def find(body, kind):
    return [statement for statement in walk(body) if isinstance(statement, kind)]


def depth(body):
    return 1 + max((depth(statement.body) for statement in body if hasattr(statement, "body")), default=0)


def check_rules(body, labels=(), *, doomed=False):
    assert isinstance(body[-1], ENDINGS)
    assert not any(isinstance(statement, ENDINGS) for statement in body[:-1])
    for statement in body:
        match statement:
            case syntax.Jump(_, label):
                assert label in labels
            case syntax.Raise():
                assert doomed
            case syntax.Return() | syntax.Unsupported():
                assert not doomed
            case syntax.Call(_, _, function, args):
                assert all(isinstance(operand, str | syntax.Literal) for operand in (function, *args))
            case syntax.Assign(_, _, source):
                assert isinstance(source, str | syntax.Literal | syntax.Global | syntax.Cell | None)
            case syntax.If():
                check_rules(statement.body, labels, doomed=doomed)
            case syntax.Block():
                check_rules(statement.body, (*labels, statement.label), doomed=doomed)
            case syntax.While() | syntax.For():
                assert not doomed
                targets = {getattr(inner, "target", None) for inner in walk([statement])}
                assert {target for target in targets if isinstance(target, str)} == statement.assigned
                check_rules(statement.body, (*labels, statement.label))
            case syntax.Doomed():
                assert not doomed
                check_rules(statement.body, doomed=True)
