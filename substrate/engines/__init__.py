"""How the processes of one store find and reach each other."""
