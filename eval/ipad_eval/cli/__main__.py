from ipad_eval.cli import main

main()
