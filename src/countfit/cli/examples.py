"""The usage lines and examples in the command's help."""

USAGES = {
    "compare": "FILE FORMULA [FORMULA ...]",
    "report": "FILE FORMULA --output PATH",
    "table": "FILE FORMULA [FORMULA ...]\n       countfit table MODEL [MODEL ...]",
    "plot": "FILE FORMULA --output PATH",
    "means": "FILE FORMULA FACTOR",
    "prevented": "FILE FORMULA --without WHAT",
    "predict": "MODEL FILE",
    "validate": "MODEL FILE",
    "cross-validate": "FILE FORMULA [FORMULA ...]",
    "simulate": "(MODEL FILE | FORMULA [FILE])",
}
EXAMPLES = {
    "countfit": """
  countfit fit ships.csv "incidents ~ ship + year" --exposure service
  countfit check visits.xlsx "visits ~ age + sex" --family poisson
  countfit report visits.xlsx "visits ~ age + sex" --output visits.html
  countfit fit visits.xlsx "visits ~ age + sex" --save model.json
  countfit predict model.json new.csv --output predicted.csv

For a command's options: countfit COMMAND --help""",
    "fit": """
  countfit fit ships.csv "incidents ~ ship + year" --exposure service
  countfit fit quine.csv "Days ~ Eth * Age" --family negbin --summary
  countfit fit fish.csv "count ~ cover + (1 | site)" --inflation "~ 1"
  countfit fit "claims/*.parquet" "claims ~ age + region" --save model.json""",
    "check": """
  countfit check quine.csv "Days ~ Eth + Age" --family poisson""",
    "compare": """
  countfit compare quine.csv "Days ~ Eth + Age"
  countfit compare quine.csv "Days ~ Eth" "Days ~ Eth * Age" --family negbin""",
    "report": """
  countfit report quine.csv "Days ~ Eth + Age" --output quine.html""",
    "table": """
  countfit table quine.csv "Days ~ Eth" "Days ~ Eth + Age" --output table.tex
  countfit table first.json second.json --uncertainty se --stars -o table.docx""",
    "plot": """
  countfit plot quine.csv "Days ~ Eth * Age" --kind effects -o effects.png
  countfit plot visits.csv "visits ~ s(age)" --kind smooth \\
      --reference age=50 --output age.pdf""",
    "test": """
  countfit test quine.csv "Days ~ Eth * Age" --type 3
  countfit test quine.csv "Days ~ Age" --hypothesis "Age[T.F2] = Age[T.F3]\"""",
    "means": """
  countfit means quine.csv "Days ~ Eth * Age" Eth --by Age --compare ratio
  countfit means cancer.csv "cases ~ city + age" city --exposure pop \\
      --population standard.csv --per 100000 --output rates.xlsx""",
    "effects": """
  countfit effects visits.csv "visits ~ age * sex" --variables age --by sex""",
    "smooths": """
  countfit smooths visits.csv "visits ~ s(age)" --at age=30 age=70 \\
      --reference age=50""",
    "prevented": """
  countfit prevented belts.csv "drivers ~ law + t" --time t --without law""",
    "rate-table": """
  countfit rate-table ships.csv "incidents ~ ship + year" --exposure service \\
      --base exposure --output rates.xlsx""",
    "validate": """
  countfit validate model.json holdout.csv --plot lift.png
  countfit validate model.json holdout.csv --by region --unseen average""",
    "cross-validate": """
  countfit cross-validate quine.csv "Days ~ Eth" "Days ~ Eth * Age"
  countfit cross-validate fish.csv "count ~ cover + (1 | site)" --by site""",
    "predict": """
  countfit predict model.json new.csv --output predicted.csv
  countfit predict model.json new.csv --scale rate --level 0.9
  countfit predict model.json new.csv --counts 0 1 2""",
    "simulate": """
  countfit simulate model.json new.csv --n 5
  countfit simulate "y ~ dose + arm" --coefficients Intercept=1 "arm[T.b]=0.4" \\
      --design dose=0:10 arm=a,b --family negbin --theta 2 --n 200""",
}
