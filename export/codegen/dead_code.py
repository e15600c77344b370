"""Removal of the statements of a function that have no effect."""

from collections.abc import Set
from dataclasses import replace

from .nodes import (
    Assign,
    Call,
    For,
    If,
    Invoke,
    Return,
    Statement,
    Storage,
    Variable,
    While,
    collect_reads,
    walk_nodes,
)
from .operations import create_operation


def remove_dead_code(body: list[Statement]) -> list[Statement]:
    """Return `body` without unread locals, empty branches and a final `Return` of nothing."""
    while (reduced := _remove_statements(body, _collect_live_variables(body))) != body:
        body = reduced
    return body[:-1] if body and body[-1] == Return(comment=body[-1].comment) else body


def _collect_live_variables(body: list[Statement]) -> set[Variable]:
    """Return the variables that are read, other than to update themselves."""
    variables: set[Variable] = set()
    for node in walk_nodes(body):
        match node:
            case Assign(Variable() as target, value) if not isinstance(value, Call):
                variables |= collect_reads([value]) - {target}
            case If(condition) | While(condition):
                variables |= collect_reads([condition])
            case For(_, start, stop):
                variables |= collect_reads([start, stop])
            case Statement():
                variables |= collect_reads([node])
    return variables


def _remove_statements(body: list[Statement], live_variables: Set[Variable]) -> list[Statement]:
    statements: list[Statement] = []
    for statement in body:
        match statement:
            case Assign(Variable(storage=Storage.LOCAL) as target, value):
                if target in live_variables:
                    statements.append(statement)
                elif isinstance(value, Call) and value.function.writes:
                    statements.append(Invoke(value, comment=statement.comment))
            case If(condition):
                then_body = _remove_statements(statement.body, live_variables)
                else_body = _remove_statements(statement.else_body, live_variables)
                if not then_body:
                    condition = create_operation("not", condition)
                    then_body, else_body = else_body, []
                if then_body:
                    statements.append(
                        If(condition, then_body, else_body, comment=statement.comment)
                    )
            case For() | While():
                loop_body = _remove_statements(statement.body, live_variables)
                if loop_body or isinstance(statement, While):
                    statements.append(replace(statement, body=loop_body))
            case _:
                statements.append(statement)
    return statements
