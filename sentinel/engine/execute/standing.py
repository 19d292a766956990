from sentinel.engine.execute.inspection import InEffect, operations_in_effect  # OLD NAME

Standing = InEffect
survey = operations_in_effect
