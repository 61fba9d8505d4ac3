from lit_metarl.cli import main

main()
